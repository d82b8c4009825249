package api

import (
	"context"
	"math"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/caveat"
	"github.com/tallymeter/tallymeter/internal/counters"
	"github.com/tallymeter/tallymeter/internal/report"
)

type reportReply struct {
	From       string          `json:"from"`
	CountsFrom string          `json:"counts_from"`
	Total      int             `json:"total"`
	Active     int             `json:"active"`
	Unused     int             `json:"unused"`
	New        int             `json:"new"`
	Unknown    int             `json:"unknown"`
	Unlisted   int             `json:"unlisted"`
	Matched    int             `json:"matched"`
	Caveats    []caveat.Caveat `json:"caveats"`
	Keys       []reportRow     `json:"keys"`
}

type reportRow struct {
	Key      string         `json:"key"`
	Group    string         `json:"group"`
	State    report.State   `json:"state"`
	Count    counters.Count `json:"count"`
	LastUsed *string        `json:"last_used"`
}

func (p *params) reportView() report.View {
	view := report.View{Groups: p.list("group"), Prefix: p.text("prefix"), Search: p.text("q"), Sort: p.choice("sort", report.Sorts...)}
	states := []report.State{report.Active, report.Unused, report.New, report.Unknown, report.Unlisted}
	for _, state := range p.list("state") {
		if !slices.Contains(states, report.State(state)) {
			p.refuse("state: %.80q is not one of active, unused, new, unknown, unlisted", state)
		}
		view.States = append(view.States, report.State(state))
	}
	return view
}

func (s *server) getReport(c *call) error {
	category, days := c.category(), c.number("days", defaultDays, 1, maxDays)
	view, asCSV, part := c.reportView(), c.wantsAnswerAsCSV(), c.page(defaultKeys)
	if err := c.done(); err != nil {
		return err
	}
	evidence, countsFrom, err := s.gatherEvidence(c.ctx, category, days)
	if err != nil {
		return err
	}
	r := report.Judge(evidence)
	first, matched := view.Apply(r.Rows, part.top())
	rows := cutPage(first, part)
	c.setCaveats(r.Caveats)
	if asCSV {
		return sendCSV(c.csv(category+"-report", "key", "group", "state", "count", "last_used"), rows, func(row report.Row) []any {
			cells := []any{row.Key, row.Group(), row.State, row.Count, nil}
			if row.LastUsed != report.Never {
				cells[4] = row.LastUsed
			}
			return cells
		})
	}
	if len(rows) > maxRows {
		return tooManyRows("give limit, state or prefix")
	}
	reply := reportReply{
		From: evidence.From.String(), CountsFrom: countsFrom.String(), Total: len(r.Rows) - r.States[report.Unlisted],
		Active: r.States[report.Active], Unused: r.States[report.Unused], New: r.States[report.New],
		Unknown: r.States[report.Unknown], Unlisted: r.States[report.Unlisted],
		Matched: matched, Caveats: r.Caveats, Keys: make([]reportRow, len(rows)),
	}
	for i, row := range rows {
		reply.Keys[i] = reportRow{Key: row.Key, Group: row.Group(), State: row.State, Count: row.Count}
		if row.LastUsed != report.Never {
			reply.Keys[i].LastUsed = new(row.LastUsed.String())
		}
	}
	return c.json(reply)
}

// gatherEvidence reads last uses after all that vouches for them, so that they
// are at least as new.
func (s *server) gatherEvidence(ctx context.Context, category string, days int) (e report.Evidence, countsFrom calendar.Day, err error) {
	e = report.Evidence{Calendar: s.calendar, Today: s.today()}
	e.From = e.Today - calendar.Day(days) + 1
	window := caveat.Question{Category: category, From: s.calendar.DayStart(e.From), To: math.MaxInt64, LastUses: true}
	if e.Catalog, err = s.Catalogs.Get(ctx, category); err != nil {
		return e, 0, err
	}
	if e.Causes, err = s.causes(ctx, caveat.Usage, window); err != nil {
		return e, 0, err
	}
	if e.Tallies, err = s.Store.Ledger.Tallies(ctx); err != nil {
		return e, 0, err
	}
	if e.Days, err = s.Store.Usage.DayTotals(ctx, category, math.MinInt32, math.MaxInt32); err != nil {
		return e, 0, err
	}
	q := counters.Query{Category: category, From: e.From, To: e.Today, Today: e.Today}
	for day := range e.Days {
		q.To = max(q.To, day)
	}
	totals, err := s.Store.Usage.Totals(ctx, q, 0)
	if err != nil {
		return e, 0, err
	}
	e.Counts = totals.Keys
	if e.LastUses, err = s.Store.Usage.LastUses(ctx, category); err != nil {
		return e, 0, err
	}
	// Redis may have gone back in time during the read, which shows as lag or loss.
	later, err := s.causes(ctx, caveat.Usage, window)
	e.Causes = append(e.Causes, later.Without(e.Causes)...)
	return e, totals.From, err
}
