package buckets_test

import (
	"cmp"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
)

// The model answers from a whole series in memory, with big.Rat and package time.

type reading struct {
	time  time.Time
	value *big.Rat
}

// sent is a record as it was sent. Its value is nil for an erase.
type sent struct {
	reading
	stream bool
}

// modelKeep returns the readings that an app keeps of some records, which are in the order of their
// arrival. slot is "" for an app that keeps all readings.
func modelKeep(records []sent, slot string) (kept []reading) {
	winners := map[int64]sent{}
	for _, r := range records {
		place := r.time
		if slot != "" {
			place, _ = slotOf(slot, r.time)
		}
		old, taken := winners[place.UnixMilli()]
		if !taken || r.stream && !old.stream || r.stream == old.stream && !r.time.Before(old.time) {
			winners[place.UnixMilli()] = r
		}
	}
	for _, place := range slices.Sorted(maps.Keys(winners)) {
		if r := winners[place]; r.value != nil {
			kept = append(kept, r.reading)
		}
	}
	return kept
}

type modelPeriod struct {
	start                  time.Time
	value                  *big.Rat
	count, skipped, resets int
	first, last            reading
}

func ratOf(value fmt.Stringer) *big.Rat {
	r, _ := new(big.Rat).SetString(value.String())
	return r
}

func within(t, from, to time.Time) bool { return !t.Before(from) && (to.IsZero() || t.Before(to)) }

// periodStart holds for zones whose offsets are whole hours. It is zero for "all".
func periodStart(step string, t time.Time) time.Time {
	year, month, day := t.Date()
	switch step {
	case "hour":
		return t.Truncate(time.Hour)
	case "week":
		day -= (int(t.Weekday()) + 6) % 7
	case "month":
		day = 1
	case "year":
		month, day = 1, 1
	case "all":
		return time.Time{}
	}
	return time.Date(year, month, day, 0, 0, 0, 0, t.Location())
}

// slotOf returns the bounds of a slot of 1h, 1d or 1mo.
func slotOf(slot string, t time.Time) (start, end time.Time) {
	switch slot {
	case "1h":
		return t.Truncate(time.Hour), t.Truncate(time.Hour).Add(time.Hour)
	case "1d":
		return periodStart("day", t), periodStart("day", t).AddDate(0, 0, 1)
	}
	return periodStart("month", t), periodStart("month", t).AddDate(0, 1, 0)
}

func modelFold(readings []reading, step, agg string, from, to time.Time) (periods []*modelPeriod) {
	var groups [][]*big.Rat
	for _, r := range readings {
		if !within(r.time, from, to) {
			continue
		}
		if start := periodStart(step, r.time); len(periods) == 0 || !periods[len(periods)-1].start.Equal(start) {
			periods, groups = append(periods, &modelPeriod{start: start, first: r}), append(groups, nil)
		}
		groups[len(groups)-1] = append(groups[len(groups)-1], r.value)
	}
	for i, values := range groups {
		sum, count := new(big.Rat), big.NewRat(int64(len(values)), 1)
		for _, value := range values {
			sum.Add(sum, value)
		}
		periods[i].count = len(values)
		periods[i].value = map[string]*big.Rat{
			"sum": sum, "count": count, "avg": roundHalfEven(new(big.Rat).Quo(sum, count), 1e12),
			"min": slices.MinFunc(values, (*big.Rat).Cmp), "max": slices.MaxFunc(values, (*big.Rat).Cmp),
			"first": values[0], "last": values[len(values)-1],
		}[agg]
	}
	return periods
}

// roundHalfEven rounds to a whole number of parts, of which 1 has so many.
func roundHalfEven(r *big.Rat, parts int64) *big.Rat {
	unit := big.NewInt(parts)
	floor, rest := new(big.Int).DivMod(new(big.Int).Mul(r.Num(), unit), r.Denom(), new(big.Int))
	if c := rest.Lsh(rest, 1).Cmp(r.Denom()); c > 0 || c == 0 && floor.Bit(0) == 1 {
		floor.Add(floor, big.NewInt(1))
	}
	return new(big.Rat).SetFrac(floor, unit)
}

// soundReadings returns the indexes of the readings that are not faulty.
func soundReadings(readings []reading) (kept []int) {
	for i, r := range readings {
		if r.value.Sign() != 0 || len(kept) == 0 || readings[kept[len(kept)-1]].value.Sign() <= 0 {
			kept = append(kept, i)
		}
	}
	for range 2 {
		var runs [][]int // of equal readings, which count as one
		for k, i := range kept {
			if k == 0 || readings[kept[k-1]].value.Cmp(readings[i].value) != 0 {
				runs = append(runs, nil)
			}
			runs[len(runs)-1] = append(runs[len(runs)-1], i)
		}
		less := func(i, j int) bool { return readings[runs[i][0]].value.Cmp(readings[runs[j][0]].value) < 0 }
		faulty := map[int]bool{}
		for i := range len(runs) - 1 {
			// The candidates by preference: first and last index, and whether it is a dip.
			for _, c := range [][3]int{{i + 1, i + 1, 1}, {i, i, 0}, {i + 1, i + 2, 1}, {i - 1, i, 0}, {i + 1, i + 3, 1}, {i - 2, i, 0}} {
				left, right, dip := c[0]-1, c[1]+1, c[2] == 1
				fits := less(i+1, i) && left >= 0 && right < len(runs) && !less(right, left)
				for j := left + 1; fits && j < right; j++ {
					fits = dip && less(j, left) || !dip && less(right, j)
				}
				if fits {
					for _, index := range slices.Concat(runs[left+1 : right]...) {
						faulty[index] = true
					}
					break
				}
			}
		}
		kept = slices.DeleteFunc(kept, func(index int) bool { return faulty[index] })
	}
	return kept
}

// modelDelta takes each reading at the nearest boundary of a slot, or at its own time if slot is "".
func modelDelta(readings []reading, slot, step string, from, to time.Time, rollover, maxRise *big.Rat) (periods []*modelPeriod) {
	sound := soundReadings(readings)
	var previous reading
	for i, r := range readings {
		boundary, end := slotOf(slot, r.time)
		if slot == "" {
			boundary = r.time
		} else if r.time.Sub(boundary) >= end.Sub(r.time) {
			boundary = end
		}
		_, isSound := slices.BinarySearch(sound, i)
		if moment := boundary.Add(-time.Millisecond); i > 0 && within(moment, from, to) {
			if start := periodStart(step, moment); len(periods) == 0 || !periods[len(periods)-1].start.Equal(start) {
				periods = append(periods, &modelPeriod{start: start, value: new(big.Rat), first: previous, last: previous})
			}
			periods[len(periods)-1].add(previous, r, isSound, rollover, maxRise)
		}
		if isSound {
			previous = r
		}
	}
	return periods
}

func (p *modelPeriod) add(previous, r reading, isSound bool, rollover, maxRise *big.Rat) {
	if !isSound {
		p.skipped++
		return
	}
	p.count, p.last = p.count+1, r
	rise := new(big.Rat).Sub(r.value, previous.value)
	if rise.Sign() < 0 && previous.value.Cmp(rollover) <= 0 {
		rise.Add(rise, rollover)
	}
	if rise.Sign() < 0 || maxRise.Sign() > 0 && rise.Cmp(maxRise) > 0 {
		p.resets++
	} else {
		p.value.Add(p.value, rise)
	}
}

// modelGaps walks through every interval of the range.
func modelGaps(readings []reading, slot string, q buckets.Query) (gaps []buckets.Gap) {
	interval, filled := cmp.Or(q.Every, slot), map[int64]bool{}
	var starts []time.Time
	for i, r := range readings {
		start, end := slotOf(interval, r.time)
		isAlone := i == 0 || r.time.Sub(readings[i-1].time) >= end.Sub(start)/2
		isLast := i == len(readings)-1 || !readings[i+1].time.Before(end)
		if q.Every != "" && isAlone && isLast && end.Sub(r.time) <= end.Sub(start)/10 {
			start = end
		}
		filled[start.Unix()], starts = true, append(starts, start)
	}
	from, to := q.From, q.To
	if from.IsZero() {
		from = starts[0]
	}
	if to.IsZero() {
		to = slices.MaxFunc(starts, time.Time.Compare)
	}
	for start, end := slotOf(interval, from); start.Before(to); start, end = slotOf(interval, end) {
		if filled[start.Unix()] {
			continue
		}
		if len(gaps) == 0 || !gaps[len(gaps)-1].To.Equal(start) {
			gaps = append(gaps, buckets.Gap{From: start})
		}
		gaps[len(gaps)-1].To = end
		gaps[len(gaps)-1].Slots++
	}
	return gaps
}
