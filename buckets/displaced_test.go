package buckets_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func (a *app) codes(q buckets.Query, agg string) string {
	a.t.Helper()
	caveats, err := a.Caveats(a.t.Context(), q, buckets.Aggregation{Step: "all", Agg: agg})
	a.check(err)
	return spell(caveats, func(c buckets.Caveat) string { return c.Code })
}

// modelDisplaced reports whether a slot that overlaps a range was sent records of two times.
func modelDisplaced(records []sent, slot string, q buckets.Query) bool {
	first := map[int64]time.Time{}
	return slices.ContainsFunc(records, func(r sent) bool {
		start, end := slotOf(slot, r.time)
		other, taken := first[start.Unix()]
		first[start.Unix()] = r.time
		isEmpty := !q.To.IsZero() && q.To.Equal(q.From)
		return taken && !other.Equal(r.time) && end.After(q.From) && (q.To.IsZero() || start.Before(q.To)) && !isEmpty
	})
}

func TestExactlyTheAnswersThatLostARecordAreFlagged(t *testing.T) {
	server, flagged := testenv.Redis(t).Client(), map[bool]int{}
	for seed := range uint64(10) {
		s := newScene(t, server, rand.New(rand.NewPCG(seed, 2)), false)
		records, begin := map[string][]sent{}, s.at(pick(s.random, "1969-12-20", "1985-03-20"))
		for _, site := range []string{"a", "a:1", "b"} {
			var readings []reading
			for range 30 {
				start, end := slotOf(s.slot, begin)
				start, end = slotOf(s.slot, start.Add(time.Duration(s.random.IntN(20))*end.Sub(start)))
				r := reading{pick(s.random, start, start, start, start, start, end.Add(-time.Millisecond)), pick(s.random, big.NewRat(1, 1), big.NewRat(2, 1), nil)}
				readings = append(readings, r)
			}
			records[site] = s.send(buckets.Series{Site: site}, readings)
			s.readings = append(s.readings, readings...)
		}
		for range 2 {
			for range 25 {
				q, want := s.query(), false
				q.Sites = pick(s.random, []string{"a"}, []string{"a:1"}, []string{"b", "c"}, nil)
				for site, sent := range records {
					want = want || matches(q.Filter, buckets.Series{Site: site}) && modelDisplaced(sent, s.slot, q)
				}
				flagged[want]++
				expect(t, fmt.Sprint("seed ", seed, q), s.codes(q, "sum"), map[bool]string{true: "readings_displaced"}[want])
			}
			// After a clear, it is as if no backfill had run.
			for shard := range 2 {
				s.check(s.store.ClearReadings(t.Context(), shard, func() ledger.Move { return ledger.Move{Source: "clear", From: []string{"", ""}} }))
			}
			for site := range records {
				records[site] = slices.DeleteFunc(records[site], func(r sent) bool { return !r.stream })
			}
		}
	}
	if min(flagged[true], flagged[false]) < 100 {
		t.Errorf("the scenes are lopsided: %v", flagged)
	}
}

func TestADeltaIsFlaggedForTheSlotsThatItRestsOn(t *testing.T) {
	a := newApp(t, "UTC", "1d")
	a.write(daily(home, "10 20 30 40 50")...)
	a.write(record(home, "2026-01-03 06:00:00", `"value":32`), record(home, "2026-01-05 06:00:00", `"value":52`))
	a.write(record(home, "2026-01-20", `"value":200`), record(home, "2026-01-21", `"value":210`))
	for days, want := range map[[2]string]string{
		{"2026-01-01", "2026-01-02"}: "",
		{"2026-01-02", "2026-01-03"}: "readings_displaced", // it ends with the reading of the 3rd
		{"2026-01-10", "2026-01-21"}: "readings_displaced", // it begins with that of the 5th
		{"2026-01-20", "2026-01-21"}: "",
		{"2026-02-01", "2026-03-01"}: "",
	} {
		expect(t, fmt.Sprint(days), a.codes(buckets.Query{From: a.at(days[0]), To: a.at(days[1])}, "delta"), want)
	}
}
