package buckets_test

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"
)

// This model follows docs/consumption.md for a whole series in memory, with exact fractions.

// modelMeter is a type and its readings. every is 15 minutes, an hour, or 24 hours for a local day.
type modelMeter struct {
	kind                             string
	every, tolerance                 time.Duration
	stampsStart                      bool
	multiplier, rollover, maxPerHour *big.Rat // the last two may be nil
	readings                         []reading
}

// modelUse is an amount that was used evenly in some time, on top of a register's base. The amount
// is nil if the time only gets the notes.
type modelUse struct {
	start, end   time.Time
	base, amount *big.Rat
	notes        []string
}

func plus(a, b *big.Rat) *big.Rat       { return new(big.Rat).Add(a, b) }
func minus(a, b *big.Rat) *big.Rat      { return new(big.Rat).Sub(a, b) }
func product(a, b *big.Rat) *big.Rat    { return new(big.Rat).Mul(a, b) }
func ratio(a, b time.Duration) *big.Rat { return big.NewRat(int64(a), int64(b)) }

func (u modelUse) perHour() *big.Rat {
	return product(new(big.Rat).Abs(u.amount), ratio(time.Hour, u.end.Sub(u.start)))
}

// shift moves a time by so many intervals on the local clock.
func (m *modelMeter) shift(t time.Time, intervals int) time.Time {
	if m.every == 24*time.Hour {
		return t.AddDate(0, 0, intervals)
	}
	return t.Add(time.Duration(intervals) * m.every)
}

func (m *modelMeter) boundaryBefore(t time.Time) time.Time {
	if m.every == 24*time.Hour {
		return periodStart("day", t)
	}
	return t.Truncate(m.every)
}

// takenAt returns the time at which a reading counts as taken.
func (m *modelMeter) takenAt(i int) time.Time {
	t := m.readings[i].time
	for _, boundary := range []time.Time{m.boundaryBefore(t), m.shift(m.boundaryBefore(t), 1)} {
		away := func(j int) time.Duration { return m.readings[j].time.Sub(boundary).Abs() }
		isNearest := (i == 0 || away(i-1) > away(i)) && (i == len(m.readings)-1 || away(i+1) >= away(i))
		if away(i) <= m.tolerance && (isNearest || m.kind == "interval") {
			return boundary
		}
	}
	return t
}

// intervals holds for readings that are all within the tolerance of a boundary.
func (m *modelMeter) intervals() (uses []modelUse) {
	for i, r := range m.readings {
		u := modelUse{start: m.takenAt(i), base: new(big.Rat), amount: r.value}
		if !m.stampsStart {
			u.start = m.shift(u.start, -1)
		}
		if u.end = m.shift(u.start, 1); i > 0 && uses[i-1].start.Equal(u.start) {
			u.notes = []string{"repeat"}
		}
		uses = append(uses, u)
	}
	return uses
}

func (m *modelMeter) rises() (uses []modelUse) {
	at := func(i int) time.Time {
		if m.stampsStart {
			return m.shift(m.takenAt(i), 1)
		}
		return m.takenAt(i)
	}
	var sound []int
	for i := range m.readings {
		sound = append(sound, i)
	}
	if m.kind == "register" {
		sound = soundReadings(m.readings)
	}
	for k, q := range sound[1:] {
		before, after := m.readings[sound[k]].value, m.readings[q].value
		u := modelUse{start: at(sound[k]), end: at(q), base: before, amount: minus(after, before)}
		if q > sound[k]+1 {
			u.notes = []string{"skipped"}
		}
		switch {
		case u.amount.Sign() >= 0 || m.kind == "net":
		case m.kind == "counter":
			u.base, u.amount, u.notes = new(big.Rat), after, append(u.notes, "restart")
			if u.end.Sub(u.start) > 36*time.Hour {
				u.start = u.end.Add(-24 * time.Hour)
			}
		case m.rollover != nil && before.Cmp(m.rollover) <= 0 && product(plus(u.amount, m.rollover), big.NewRat(10, 1)).Cmp(m.rollover) < 0:
			u.amount, u.notes = plus(u.amount, m.rollover), append(u.notes, "wrap")
		default:
			u.amount, u.notes = nil, append(u.notes, "reset")
		}
		uses = append(uses, u)
	}
	return append(uses, modelUse{start: at(sound[len(sound)-1]), end: at(len(m.readings) - 1), notes: []string{"skipped"}})
}

func (m *modelMeter) uses() []modelUse {
	uses := m.rises
	if m.kind == "interval" {
		uses = m.intervals
	}
	all := uses()
	var moving []*modelUse
	var rates []*big.Rat
	for i := range all {
		switch u := &all[i]; {
		case u.amount == nil || u.amount.Sign() == 0:
		case m.maxPerHour != nil && u.perHour().Cmp(m.maxPerHour) > 0:
			u.amount, u.notes = nil, append(slices.DeleteFunc(u.notes, func(n string) bool { return n == "wrap" || n == "restart" }), "reset")
		default:
			moving, rates = append(moving, u), append(rates, u.perHour())
		}
	}
	for i, u := range moving {
		hundredth := product(rates[i], big.NewRat(1, 100))
		isFast := func(rate *big.Rat) bool { return rate.Cmp(hundredth) >= 0 }
		if len(moving) > 1 && !slices.ContainsFunc(rates[max(i-50, 0):i], isFast) && !slices.ContainsFunc(rates[i+1:min(i+51, len(rates))], isFast) {
			u.notes = append(u.notes, "jump")
		}
	}
	return all
}

// valueAt returns the register's value at a time of the use. Only an estimate is rounded, and
// never past either reading.
func (u modelUse) valueAt(t time.Time) *big.Rat {
	value := plus(u.base, product(u.amount, ratio(t.Sub(u.start), u.end.Sub(u.start))))
	if t.Equal(u.start) || t.Equal(u.end) {
		return value
	}
	three := []*big.Rat{u.base, roundHalfEven(value, 1e6), plus(u.base, u.amount)}
	slices.SortFunc(three, (*big.Rat).Cmp)
	return three[1]
}

// figure spells the row from one time to another as the function figure does.
func (m *modelMeter) figure(uses []modelUse, from, to time.Time) string {
	value, notes, covered := new(big.Rat), []string{}, map[int64]time.Duration{}
	for _, u := range uses {
		if !u.start.Before(to) || !u.end.After(from) || !u.start.Before(u.end) {
			continue
		}
		start, end := slices.MaxFunc([]time.Time{from, u.start}, time.Time.Compare), slices.MinFunc([]time.Time{to, u.end}, time.Time.Compare)
		if notes = append(notes, u.notes...); u.amount == nil {
			continue
		}
		value, covered[start.UnixMilli()] = plus(value, minus(u.valueAt(end), u.valueAt(start))), end.Sub(start)
		if end.Sub(start) < u.end.Sub(u.start) {
			notes = append(notes, "prorated")
		}
	}
	var measured time.Duration
	for _, length := range covered {
		measured += length
	}
	has := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return slices.Contains(notes, name) })
	}
	words := []string{decimalText(product(value, m.multiplier)), "complete"}
	if measured < to.Sub(from) {
		share := product(ratio(measured, to.Sub(from)), big.NewRat(10_000, 1))
		notes = append(notes, "gap")
		words = append(words, decimalText(new(big.Rat).SetFrac(new(big.Int).Quo(share.Num(), share.Denom()), big.NewInt(10_000))))
	}
	switch {
	case measured == 0:
		words = []string{"null", "missing"}
	case has("reset", "jump", "repeat"):
		words[1] = "doubtful"
	case has("gap"):
		words[1] = "partial"
	case has("prorated"):
		words[1] = "estimated"
	}
	for note := range strings.FieldsSeq("reset jump repeat gap prorated skipped wrap restart") {
		if has(note) {
			words = append(words, note)
		}
	}
	return strings.Join(words, " ")
}

func decimalText(r *big.Rat) string {
	places, _ := r.FloatPrec()
	return r.FloatString(places)
}

func (m *modelMeter) String() string {
	return fmt.Sprintf("%s every %v, tolerance %v, stamps start %v, rollover %v, limit %v", m.kind, m.every, m.tolerance, m.stampsStart, m.rollover, m.maxPerHour)
}
