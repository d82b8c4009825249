package api

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

type reportReply struct {
	From           string               `json:"from"`
	CountsFrom     string               `json:"counts_from"`
	Total          int                  `json:"total"`
	Active         int                  `json:"active"`
	Unused         int                  `json:"unused"`
	New            int                  `json:"new"`
	Unknown        int                  `json:"unknown"`
	Unlisted       int                  `json:"unlisted"`
	Matched        int                  `json:"matched"`
	Kept           int                  `json:"kept"`
	MatchedByState map[report.State]int `json:"matched_by_state"`
	Groups         []string             `json:"groups"`
	Envs           []string             `json:"envs"`
	Caveats        []caveat.Caveat      `json:"caveats"`
	Keys           []reportRow          `json:"keys"`
}

type reportRow struct {
	Key      string       `json:"key"`
	Group    string       `json:"group"`
	State    report.State `json:"state"`
	Count    usage.Count  `json:"count"`
	LastUsed *string      `json:"last_used"`
	Reason   string       `json:"reason"`
	Note     string       `json:"note"`
}

// window reads the category, days and env.
func (c *call) window() query.Window {
	w := query.Window{Category: c.category(), Days: c.number("days", defaultDays, 1, maxDays), Envs: c.list("env")}
	if slices.Contains(w.Envs, "") {
		// A script whose variable is not set must not be told that every key is unused.
		c.refuse("env: is empty; name an environment, or leave env out to count all of them")
	}
	return w
}

func (p *params) reportView() report.View {
	view := report.View{Groups: p.list("group"), Prefix: p.text("prefix"), Search: p.text("q"), Sort: p.choice("sort", report.Sorts...)}
	for _, state := range p.list("state") {
		if !slices.Contains(report.States, report.State(state)) {
			p.refuse("state: %.80q is not one of active, unused, new, unknown, kept, unlisted", state)
		}
		view.States = append(view.States, report.State(state))
	}
	return view
}

func (s *server) getReport(c *call) error {
	window, view, strict := c.window(), c.reportView(), c.choice("strict", "true", "false") == "true"
	asCSV, part := c.wantsAnswerAsCSV(), c.page(defaultKeys)
	if err := c.done(); err != nil {
		return err
	}
	r, err := s.queries.Report(c.ctx, window)
	if err != nil {
		return err
	}
	c.setCaveats(r.Caveats)
	byState := view.CountByState(r.Rows)
	if strict && byState[report.Unknown] > 0 {
		return refuseUnknownKeys(c, r, view)
	}
	// A misspelt env leaves out the very uses that it was meant to select.
	if i := slices.IndexFunc(r.Caveats, func(each caveat.Caveat) bool { return each.Code == caveat.UnknownEnv }); strict && i >= 0 {
		return refuseStrictly(c, r, caveat.UnknownEnv, r.Caveats[i].Message)
	}
	first, matched := view.Apply(r.Rows, part.top())
	rows := cutPage(first, part)
	if asCSV {
		return sendReportCSV(c, window.Category, r, rows)
	}
	if len(rows) > maxRows {
		return tooManyRows("give limit, state or prefix")
	}
	reply := reportReply{
		From: r.From.String(), CountsFrom: r.CountsFrom.String(), Total: len(r.Rows) - r.States[report.Unlisted],
		Active: r.States[report.Active], Unused: r.States[report.Unused], New: r.States[report.New],
		Unknown: r.States[report.Unknown], Kept: r.States[report.Kept], Unlisted: r.States[report.Unlisted],
		Matched: matched, MatchedByState: byState, Groups: r.Groups, Envs: r.Envs, Caveats: r.Caveats, Keys: make([]reportRow, len(rows)),
	}
	for i, row := range rows {
		reply.Keys[i] = reportRow{
			Key: row.Key, Group: row.Group(), State: row.State, Count: row.Count, LastUsed: dateOrNull(row.LastUsed),
			Reason: r.Reason(row), Note: r.Note(row),
		}
	}
	return c.json(reply)
}

// refuseUnknownKeys answers strict=true. It disregards the filter state, since a script that asks
// only for unused keys is the one that must be stopped.
func refuseUnknownKeys(c *call, r report.Report, view report.View) error {
	view.States = []report.State{report.Unknown}
	first, unknown := view.Apply(r.Rows, 1)
	message := fmt.Sprintf("strict=true, and the state of %d of the keys asked for is unknown. One of them is %q: %s", unknown, first[0].Key, r.Reason(first[0]))
	return refuseStrictly(c, r, "unknown_keys", message)
}

func refuseStrictly(c *call, r report.Report, code, message string) error {
	return c.jsonStatus(http.StatusConflict, map[string]any{
		"error": map[string]string{"code": code, "message": message}, "caveats": r.Caveats,
	})
}

func sendReportCSV(c *call, category string, r report.Report, rows []report.Row) error {
	columns := []string{"key", "group", "state", "count", "last_used"}
	if c.caveatColumn {
		columns = append(columns, "counts_from", "reason", "note")
	}
	return sendCSV(c.csv(category+"-report", columns...), rows, func(row report.Row) []any {
		cells := []any{row.Key, row.Group(), row.State, row.Count, nil}
		if row.LastUsed != report.Never {
			cells[4] = row.LastUsed
		}
		if c.caveatColumn {
			cells = append(cells, r.CountsFrom, r.Reason(row), r.Note(row))
		}
		return cells
	})
}

func dateOrNull(day calendar.Day) *string {
	if day == report.Never {
		return nil
	}
	return new(day.String())
}
