package rollup

import (
	"cmp"
	"math"
	"slices"
	"sort"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// Totals is a Sink that adds up the periods of many series. A sum or a delta that is given one
// adds its readings there directly.
type Totals struct {
	periods  Periods
	all      []total       // in the order in which they were first needed
	sorted   int           // how many of the first of all are in order of time
	unsorted map[int64]int // the indexes of the others, by start
	at       int           // the index of the total that was last used
	earliest int64         // the time of the first reading used
}

type total struct {
	start, end             int64
	sum                    Sum
	count, skipped, resets int64
}

// NewTotals returns Totals without any period.
func NewTotals(periods Periods) *Totals {
	return &Totals{periods: periods, earliest: math.MaxInt64}
}

// Len is the number of periods.
func (t *Totals) Len() int { return len(t.all) }

// find returns the total of the period that holds a time.
func (t *Totals) find(time int64) *total {
	for i := t.at; i < min(t.at+2, len(t.all)); i++ {
		if p := &t.all[i]; p.start <= time && time < p.end {
			t.at = i
			return p
		}
	}
	start, end := t.periods.Calendar.Period(t.periods.Step, time)
	if t.at = t.indexOf(start); t.at == len(t.all) {
		if len(t.all) == cap(t.all) {
			t.all = slices.Grow(t.all, min(7*len(t.all), 512))
		}
		t.all = append(t.all, total{start: start, end: end})
	}
	return &t.all[t.at]
}

// indexOf returns the place in t.all of the period with a start. That of a new one is the end.
func (t *Totals) indexOf(start int64) int {
	n := len(t.all)
	if t.sorted == n && (n == 0 || t.all[n-1].start < start) {
		t.sorted++
		return n
	}
	if i, found := sort.Find(t.sorted, func(i int) int { return cmp.Compare(start, t.all[i].start) }); found {
		return i
	}
	if i, found := t.unsorted[start]; found {
		return i
	}
	if t.unsorted == nil {
		t.unsorted = map[int64]int{}
	}
	t.unsorted[start] = n
	return n
}

// Add adds one series' period.
func (t *Totals) Add(p Period) bool {
	into := t.find(p.Start)
	into.sum.AddDecimal(p.Value)
	into.count, into.skipped, into.resets = into.count+p.Count, into.skipped+p.Skipped, into.resets+p.Resets
	t.earliest = min(t.earliest, p.First.Time)
	return true
}

// addRun adds each value to the period of its time.
func (t *Totals) addRun(run *format.Run) {
	t.earliest = min(t.earliest, run.Times[0])
	for i, value := range run.Wide {
		into := t.find(run.Times[i])
		into.sum.AddDecimal(value)
		into.count++
	}
	t.addUnits(run.Times, run.Units, run.Exp)
}

// addUnits is addRun for integers, no stretch of which may overflow when it is added up.
func (t *Totals) addUnits(times, units []int64, exp int) {
	times = times[:len(units)]
	for i := 0; i < len(times); {
		t.find(times[i])
		// Most series have the same periods, so the next one in t.all is usually the one needed.
		for all := t.all[t.at:]; len(all) > 0 && i < len(times); all = all[1:] {
			into, first, sum := &all[0], i, units[i]
			if times[i] < into.start || times[i] >= into.end {
				break
			}
			for i++; i < len(times) && times[i] < into.end; i++ {
				sum += units[i]
			}
			if !into.sum.addIfEasy(sum, exp) {
				into.sum.addScaled(sum, exp)
			}
			into.count += int64(i - first)
			t.at = len(t.all) - len(all)
		}
	}
}

// Merge adds the periods of other, which may not be used afterwards.
func (t *Totals) Merge(other *Totals) {
	if len(t.all) == 0 {
		*t = *other
		return
	}
	for i := range other.all {
		t.Add(other.period(&other.all[i]))
	}
}

// Periods yields the totals, oldest first. Each has the time of the first reading used in any of
// them as its First.Time.
func (t *Totals) Periods(yield func(Period) bool) {
	slices.SortFunc(t.all, func(a, b total) int { return cmp.Compare(a.start, b.start) })
	t.sorted, t.unsorted = len(t.all), nil
	for i := range t.all {
		if !yield(t.period(&t.all[i])) {
			return
		}
	}
}

func (t *Totals) period(p *total) Period {
	return Period{Start: p.start, Value: p.sum.Value(), Count: p.count, Skipped: p.skipped, Resets: p.resets, First: Reading{Time: t.earliest}}
}
