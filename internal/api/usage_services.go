package api

import (
	"fmt"
	"strings"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/report"
)

type servicesReply struct {
	From     string          `json:"from"`
	Services []serviceRow    `json:"services"`
	Caveats  []caveat.Caveat `json:"caveats"`
}

type serviceRow struct {
	Service    string              `json:"service"`
	Env        string              `json:"env"`
	State      report.ServiceState `json:"state"`
	FirstSeen  string              `json:"first_seen"`
	LastSeen   string              `json:"last_seen"`
	SilentDays int                 `json:"silent_days"`
	Silences   []silenceRow        `json:"silences"`
}

type silenceRow struct {
	From string `json:"from"`
	To   string `json:"to"`
}

func (s *server) getServices(c *call) error {
	window, asCSV, part := c.window(), c.wantsAnswerAsCSV(), c.page(0)
	if err := c.done(); err != nil {
		return err
	}
	from, services, caveats, err := s.queries.Services(c.ctx, window)
	if err != nil {
		return err
	}
	c.setCaveats(caveats)
	rows := []serviceRow{}
	for _, each := range cutPage(services, part) {
		row := serviceRow{
			Service: each.Origin.Service, Env: each.Env, State: each.State, SilentDays: each.SilentDays, Silences: []silenceRow{},
			FirstSeen: s.calendar.DayOf(each.FirstSeen).String(), LastSeen: s.calendar.DayOf(each.LastSeen).String(),
		}
		for _, silence := range each.Silences {
			row.Silences = append(row.Silences, silenceRow{From: silence.From.String(), To: silence.To.String()})
		}
		rows = append(rows, row)
	}
	if !asCSV {
		return c.json(servicesReply{From: from.String(), Services: rows, Caveats: caveats})
	}
	file := c.csv(window.Category+"-services", "service", "env", "state", "first_seen", "last_seen", "silent_days", "silences")
	return sendCSV(file, rows, func(row serviceRow) []any {
		var silences []string
		for _, silence := range row.Silences {
			silences = append(silences, fmt.Sprintf("%s to %s", silence.From, silence.To))
		}
		return []any{row.Service, row.Env, row.State, row.FirstSeen, row.LastSeen, row.SilentDays, strings.Join(silences, ", ")}
	})
}
