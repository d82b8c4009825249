package buckets

import (
	"context"
	"iter"
	"slices"
	"sort"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

type (
	// ConsumptionRequest says how to turn readings into rows. Its fields are the parameters of
	// /v1/consumption: Step, Offset, Kind, Every, Stamp, Labels, Units, GroupBy, Tariff, Peak, Top
	// and Statuses. Meters gives it the types and the catalog, Page limits the answer, and Doubts
	// adds reasons of your own to distrust readings.
	ConsumptionRequest = consumption.Request
	// ConsumptionRow is what one series or group used in one period. Site, Meter, Address, Field,
	// Labels and Band say whose it is, and From and To when. It has a Value in its Unit if HasValue,
	// and a Peak and PeakTime if HasPeak. Status, Notes and Coverage say how far to trust it.
	ConsumptionRow = consumption.Row
	// ConsumptionPage limits an answer to Limit series or groups. Once the rows have been read,
	// Next is the After of the following page, or "" if there is none.
	ConsumptionPage = consumption.Page
	// StatusCounts is a row's Series: how many of a group's series are Untyped, Missing, Doubtful,
	// Partial, Estimated and Complete.
	StatusCounts = consumption.StatusCounts
	// Doubt is a reason to distrust the readings of a Site, Meter and Address, From one time Until
	// another. An empty part matches any. The rows that rest on those readings get its Code as a note.
	Doubt = consumption.Doubt
)

// Consumption yields what each matching series used in each period, by the rules in
// docs/consumption.md. The query needs both From and To. Rows are ordered by series or group,
// field, unit, period and band.
//
// Each row's status takes the caveats that Redis knows into account, so there is no need to ask
// [Finder.Caveats] first.
func (f *Finder) Consumption(ctx context.Context, q Query, r ConsumptionRequest) iter.Seq2[ConsumptionRow, error] {
	return withError(func(yield func(ConsumptionRow) bool) error {
		c, err := f.newMeasuring(ctx, q, r)
		if err != nil {
			return err
		}
		fleet := consumption.Fleet{Listed: listedIn(r.Meters.Catalog(), q.Filter), Stored: func(after *consumption.Series, yield func(string) bool) error {
			filter := q.Filter
			if after != nil && (filter.After == nil || after.Compare(consumption.Series(*filter.After)) > 0) {
				filter.After = (*Series)(after)
			}
			return f.find(ctx, filter, readings.BySite, yield)
		}}
		table := c.plan.NewTable(yield)
		members := func(yield func(consumption.Member) bool) error { return c.plan.Members(fleet, yield) }
		err = inBatches(ctx, c.batchSize, members, c.read, yieldEach(func(t *task) bool { return table.Add(&t.measurement) }))
		if err == nil {
			table.Close()
		}
		return err
	})
}

func (f *Finder) newMeasuring(ctx context.Context, q Query, r ConsumptionRequest) (*measuring, error) {
	if q.From.IsZero() || q.To.IsZero() {
		return nil, badQuery("consumption needs both from and to")
	}
	w, err := f.window(q)
	if err != nil {
		return nil, err
	}
	// The causes come before the readings, or they could vouch for some that arrived too late.
	causes, err := f.causes.Causes(ctx, caveat.Readings)
	if err != nil {
		return nil, err
	}
	c := &measuring{finder: f, window: w}
	causes, c.hasMarks = causes.WithoutMarks()
	r.Doubts = slices.Clip(r.Doubts)
	for _, cause := range causes {
		r.Doubts = append(r.Doubts, doubtOf(cause))
	}
	if c.plan, err = consumption.NewPlan(r, f.layout.Calendar, f.layout.Slot, w.from, w.to, q.Field); err != nil {
		return nil, badQuery("%v", err)
	}
	c.batchSize = min(f.batchSize(w.slots()), c.plan.BatchSize())
	return c, nil
}

func doubtOf(c caveat.Cause) Doubt {
	d := Doubt{Code: c.Code, Site: c.Scope.Site, Meter: c.Scope.Meter, Address: c.Scope.Address}
	if c.Code == caveat.ReadingsDisplaced {
		d.Code = consumption.DisplacedNote
	}
	if c.Scope.From != 0 {
		d.From = time.UnixMilli(c.Scope.From)
	}
	if c.Scope.Until != 0 {
		d.Until = time.UnixMilli(c.Scope.Until)
	}
	return d
}

// listedIn returns the catalog's entries that a filter chooses. If the filter asks for a part that
// the catalog lacks, no entry is known to match.
func listedIn(c Catalog, f Filter) (listed []*CatalogEntry) {
	if !c.HasSite && (len(f.Sites) > 0 || f.SitePrefix != "") || !c.HasMeter && len(f.Meters) > 0 ||
		!c.HasAddress && (len(f.Addresses) > 0 || f.AddressPrefix != "") {
		return nil
	}
	sites, meters, addresses := slices.Sorted(slices.Values(f.Sites)), slices.Sorted(slices.Values(f.Meters)), slices.Sorted(slices.Values(f.Addresses))
	allows := func(values []string, value string) bool {
		_, found := slices.BinarySearch(values, value)
		return found || len(values) == 0
	}
	lowest, highest := f.SitePrefix, f.SitePrefix+readings.Beyond
	if len(sites) > 0 {
		lowest, highest = max(lowest, sites[0]), min(highest, sites[len(sites)-1])
	}
	for i := sort.Search(len(c.Entries), func(i int) bool { return c.Entries[i].Site >= lowest }); i < len(c.Entries) && c.Entries[i].Site <= highest; i++ {
		e := &c.Entries[i]
		isLater := f.After == nil || consumption.Series(*f.After).Compare(consumption.Series{Site: e.Site, Meter: e.Meter, Address: e.Address}) < 0
		if isLater && allows(sites, e.Site) && allows(meters, e.Meter) && allows(addresses, e.Address) && strings.HasPrefix(e.Address, f.AddressPrefix) {
			listed = append(listed, e)
		}
	}
	return listed
}
