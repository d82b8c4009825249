package ingest

import (
	"context"
	"fmt"
	"maps"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// storedFacts lists what Redis holds of uses or of readings, in the model's terms.
func storedFacts(ctx context.Context, s *store.Store, ofUsage bool) map[string]string {
	tallies := must(s.Ledger.Tallies(ctx))
	var applied int64
	for _, n := range tallies.UsageApplied {
		applied += n
	}
	facts := map[string]string{
		"rejected": fmt.Sprint(tallies.Rejected["malformed"]), "applied": fmt.Sprint(applied), "duplicates": fmt.Sprint(tallies.Duplicates),
	}
	if ofUsage {
		addCounts(ctx, s.Usage, facts)
		addReaders(ctx, s.Usage, facts)
	}
	maps.DeleteFunc(facts, func(_, text string) bool { return text == "0" })
	if ofUsage {
		for _, g := range must(s.Usage.Gauges(ctx, "config", usage.Filter{})) {
			facts["gauge "+g.Key] = fmt.Sprint(g.Value)
		}
	} else {
		addReadings(ctx, s, facts)
	}
	return facts
}

func addCounts(ctx context.Context, counts *usage.Reader, facts map[string]string) {
	first := calendar.Date(firstDay.Date())
	last := first + modelDays
	for day := first; day < last; day++ {
		for _, k := range must(counts.Totals(ctx, usage.Query{Category: "config", From: day, To: day, Today: day}, 0)).Keys {
			facts["count "+day.String()+" "+k.Key] = k.Count.String()
		}
	}
	withoutEnv, _, err := counts.CountsIn(ctx, usage.Query{Category: "config", From: first, To: last, Today: last}, []string{"staging"})
	for key, count := range must(&withoutEnv, err).All() {
		if !count.IsZero() {
			facts["count without env "+key] = count.String()
		}
	}
	for day, total := range must(counts.DayTotals(ctx, "config", first, last)) {
		facts["total "+day.String()], facts["used "+day.String()] = total.String(), "yes"
	}
}

func addReaders(ctx context.Context, counts *usage.Reader, facts map[string]string) {
	lastUses := maps.Collect(new(must(counts.LastUses(ctx, "config"))).All())
	for key, reads := range must(counts.Readers(ctx, "config", lastUses)) {
		facts["last "+key] = lastUses[key].String()
		for _, r := range reads {
			last := time.UnixMilli(r.Time).UTC().Format(time.DateTime)
			if r.Origin == (usage.Origin{}) {
				last = r.Day.String()
			}
			facts["reader "+key+" "+r.Service+"/"+r.Env] += last
		}
	}
	for _, s := range must(counts.Services(ctx, "config")).All {
		for _, days := range s.Days {
			for day := days.From; day <= days.To; day++ {
				facts["reported "+s.Service+"/"+s.Env+" "+day.String()] = "yes"
			}
		}
	}
}

func addReadings(ctx context.Context, s *store.Store, facts map[string]string) {
	for series, err := range must(store.WithClient(ctx, s, buckets.Open)).Readings(ctx, buckets.Query{}) {
		for p, err := range must(series, err).Items {
			attributes := map[string]string{}
			for _, a := range must(p, err).Attributes {
				attributes[a.Name] = a.Value
			}
			// A reading that is given twice differs from the model's.
			facts[readingName(series.Site, p.Time, s.Layout.KeepAll)] += fmt.Sprint(p.Time.Hour(), " ", p.Value, " ", attributes)
		}
	}
}
