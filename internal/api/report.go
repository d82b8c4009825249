package api

import (
	"slices"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store/usage"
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
	Key      string       `json:"key"`
	Group    string       `json:"group"`
	State    report.State `json:"state"`
	Count    usage.Count  `json:"count"`
	LastUsed *string      `json:"last_used"`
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
	r, err := s.queries.Report(c.ctx, category, days)
	if err != nil {
		return err
	}
	first, matched := view.Apply(r.Rows, part.top())
	rows := cutPage(first, part)
	c.setCaveats(r.Caveats)
	if asCSV {
		columns := []string{"key", "group", "state", "count", "last_used"}
		if c.caveatColumn {
			columns = append(columns, "counts_from")
		}
		return sendCSV(c.csv(category+"-report", columns...), rows, func(row report.Row) []any {
			cells := []any{row.Key, row.Group(), row.State, row.Count, nil, r.CountsFrom}[:len(columns)]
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
		From: r.From.String(), CountsFrom: r.CountsFrom.String(), Total: len(r.Rows) - r.States[report.Unlisted],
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
