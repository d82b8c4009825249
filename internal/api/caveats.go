package api

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/caveat"
	"github.com/tallymeter/tallymeter/internal/counters"
	"github.com/tallymeter/tallymeter/internal/progress"
)

const (
	// kafkaPatience leaves a query time to answer from Redis while Kafka is down.
	kafkaPatience = 3 * time.Second
	// longRead is how long a read must take for a second look at the causes to be worth its cost.
	longRead = 100 * time.Millisecond
)

func (s *server) newCaveatSource() *caveat.Source {
	return &caveat.Source{
		Store: s.Store, Now: s.Now, Jobs: s.Jobs,
		Topics: map[caveat.Kind][]string{caveat.Usage: s.UsageTopics, caveat.Readings: s.ReadingTopics},
		Backlog: func(ctx context.Context, topics []string) (caveat.Backlog, error) {
			status, err := s.progressOn(ctx, topics)
			return status.Backlog(), err
		},
	}
}

func (s *server) progressOn(ctx context.Context, topics []string) (progress.Status, error) {
	if len(topics) == 0 {
		return progress.Status{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(kafkaPatience, s.Config.QueryTimeout/2))
	defer cancel()
	return s.Progress.Status(ctx, topics)
}

// causes returns those that touch a question. Call it before reading the data.
func (s *server) causes(ctx context.Context, kind caveat.Kind, q caveat.Question) (caveat.Causes, error) {
	causes, err := s.caveats.Causes(ctx, kind)
	return causes.Touching(q), err
}

// checkNoNewLoss fails if data may have gone since the causes were gathered, as
// when Redis went back in time during a read. By then a file's first rows have
// been sent, so it is too late to add a caveat.
func (s *server) checkNoNewLoss(ctx context.Context, kind caveat.Kind, q caveat.Question, earlier caveat.Causes) error {
	later, err := s.causes(ctx, kind, q)
	for _, c := range later.Without(earlier) {
		if c.Code == caveat.Lagging || c.Code == caveat.RecordsLost {
			return errors.New("data may have gone missing during the query, so ask again: " + c.Message)
		}
	}
	return err
}

func keyNames(f counters.Filter) caveat.Names { return caveat.Names{OneOf: f.Keys, Prefix: f.Prefix} }

// readCounts calls read, which returns the first day that it had counts for, and
// sets the caveats of what it read.
func (s *server) readCounts(c *call, q counters.Query, read func() (calendar.Day, error)) error {
	began := s.Now()
	question := caveat.Question{Category: q.Category, Keys: keyNames(q.Filter), From: s.calendar.DayStart(q.From), To: s.calendar.DayStart(q.To + 1)}
	causes, err := s.causes(c.ctx, caveat.Usage, question)
	if err != nil {
		return err
	}
	first, err := read()
	if err != nil {
		return err
	}
	if s.Now().Sub(began) > longRead {
		later, err := s.causes(c.ctx, caveat.Usage, question)
		if err != nil {
			return err
		}
		causes = append(causes, later.Without(causes)...)
	}
	if first > q.From {
		left, err := s.Store.Usage.DayTotals(c.ctx, q.Category, q.From, min(first-1, q.To))
		if err != nil {
			return err
		}
		causes = append(causes, caveat.ExpiredCounts(left, first)...)
	}
	c.setCaveats(causes.Caveats())
	return nil
}

// wantsAnswerAsCSV is wantsCSV for an answer that has caveats. It also reads the
// parameter caveats, which gives a file a column for them.
func (c *call) wantsAnswerAsCSV() bool {
	c.caveatColumn = c.choice("caveats", "true", "false") == "true"
	return c.wantsCSV()
}

// setCaveats must come before the reply begins. It also puts their codes in a header.
func (c *call) setCaveats(caveats []caveat.Caveat) {
	c.caveats = caveats
	var codes []string
	for _, each := range caveats {
		codes = append(codes, each.Code)
	}
	if len(codes) > 0 {
		c.w.Header().Set("Tallymeter-Caveats", strings.Join(codes, ", "))
	}
}

func caveatCell(caveats []caveat.Caveat) string {
	var parts []string
	for _, c := range caveats {
		parts = append(parts, fmt.Sprintf("%s: %s", c.Code, c.Message))
	}
	return strings.Join(parts, " | ")
}

type causeRow struct {
	ID       string `json:"id"`
	Code     string `json:"code"`
	Message  string `json:"message"`
	Kind     string `json:"kind"`
	Category string `json:"category"`
	Key      string `json:"key"`
	Site     string `json:"site"`
	Meter    string `json:"meter"`
	Address  string `json:"address"`
	From     string `json:"from"`
	Until    string `json:"until"`
}

func (s *server) getCaveats(c *call) error {
	asCSV, part := c.wantsCSV(), c.page(0)
	if err := c.done(); err != nil {
		return err
	}
	causes, err := s.caveats.All(c.ctx)
	if err != nil {
		return err
	}
	bound := func(ms int64) string {
		if ms == 0 {
			return ""
		}
		return s.timeText(ms)
	}
	rows := []causeRow{}
	for _, cause := range cutPage(causes, part) {
		at := cause.Scope
		rows = append(rows, causeRow{
			cause.ID, cause.Code, cause.Message, string(at.Kind), at.Category, at.Key, at.Site, at.Meter, at.Address, bound(at.From), bound(at.Until),
		})
	}
	if asCSV {
		t := c.csv("caveats", "id", "code", "message", "kind", "category", "key", "site", "meter", "address", "from", "until")
		return sendCSV(t, rows, func(r causeRow) []any {
			return []any{r.ID, r.Code, r.Message, r.Kind, r.Category, r.Key, r.Site, r.Meter, r.Address, r.From, r.Until}
		})
	}
	return c.json(map[string]any{"caveats": rows})
}
