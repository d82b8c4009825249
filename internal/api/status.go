package api

import (
	"context"
	"encoding/json"
	"net/http"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

func (s *server) statusRoutes() {
	s.route("GET /v1/status", s.getStatus)
	s.route("GET /v1/caveats", s.getCaveats)
	s.route("GET /v1/rejects", s.getRejects)
	s.route("GET /v1/backfills", s.getBackfills)
	s.route("GET /healthz", func(c *call) error { return c.json(healthy) })
	s.route("GET /readyz", s.getReady)
}

var healthy = map[string]string{"status": "ok"}

func (s *server) getReady(c *call) error {
	ctx, cancel := context.WithTimeout(c.ctx, 2*time.Second)
	defer cancel()
	if err := s.Store.Ping(ctx); err != nil {
		// This route needs no token, so the cause stays out of the reply.
		s.Logger.Debug("not ready", "error", err)
		return &failure{http.StatusServiceUnavailable, "unavailable", "Redis does not answer"}
	}
	return c.json(healthy)
}

type statusReply struct {
	CaughtUp      bool                    `json:"caught_up"`
	Lag           int64                   `json:"lag"`
	Partitions    []partitionRow          `json:"partitions"`
	MissingTopics []string                `json:"missing_topics"`
	Lost          []lossRow               `json:"lost"`
	Rejected      map[schema.Reason]int64 `json:"rejected"`
	Displaced     int64                   `json:"displaced"`
	Topics        topicNames              `json:"topics"`
	Format        int                     `json:"format"`
	Sealed        bool                    `json:"sealed"`
	Duplicate     int64                   `json:"duplicate"`
	Filtered      int64                   `json:"filtered"`
}

type topicNames struct {
	Usage    []string `json:"usage"`
	Readings []string `json:"readings"`
}

type partitionRow struct {
	Topic      string  `json:"topic"`
	Partition  int32   `json:"partition"`
	Applied    int64   `json:"applied"`
	End        int64   `json:"end"`
	Lag        int64   `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
}

type lossRow struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	From      int64  `json:"from"`
	To        int64  `json:"to"`
	Records   int64  `json:"records"`
	Until     string `json:"until"`
}

func (s *server) getStatus(c *call) error {
	asCSV := c.wantsCSV()
	if err := c.done(); err != nil {
		return err
	}
	status, err := s.queries.Status(c.ctx)
	if err != nil {
		return err
	}
	lag, _ := status.Progress.Lag()
	reply := statusReply{
		CaughtUp: lag == 0 && len(status.Progress.Stopped) == 0 && !status.Erasing, Lag: lag,
		Partitions: []partitionRow{}, MissingTopics: append([]string{}, status.Progress.Missing...),
		Lost: []lossRow{}, Rejected: status.Tallies.Rejected, Displaced: status.Tallies.Displaced, Duplicate: status.Tallies.Duplicates,
		Topics: topicNames{append([]string{}, s.UsageTopics...), append([]string{}, s.ReadingTopics...)},
		Format: status.Format, Sealed: status.Sealed, Filtered: status.Tallies.Filtered,
	}
	for _, p := range status.Progress.Partitions {
		waited := float64(p.Waited.Milliseconds()) / 1000
		reply.Partitions = append(reply.Partitions, partitionRow{p.Topic, p.Partition, p.Applied, p.End, p.Lag, waited})
	}
	for _, l := range status.Losses {
		reply.Lost = append(reply.Lost, lossRow{l.Topic, l.Partition, l.From, l.To, l.Records(), s.timeText(l.Until)})
	}
	if asCSV {
		return sendCSV(c.csv("status", "topic", "partition", "applied", "end", "lag"), reply.Partitions,
			func(p partitionRow) []any { return []any{p.Topic, p.Partition, p.Applied, p.End, p.Lag} })
	}
	return c.json(reply)
}

type rejectRow struct {
	Source    string      `json:"source"`
	Partition int32       `json:"partition"`
	Offset    json.Number `json:"offset"`
	Reason    string      `json:"reason"`
	Message   string      `json:"message"`
	Time      string      `json:"time"`
}

func (s *server) getRejects(c *call) error {
	asCSV, part := c.wantsCSV(), c.page(0)
	if err := c.done(); err != nil {
		return err
	}
	rejects, err := s.Store.Ledger.Rejects(c.ctx)
	if err != nil {
		return err
	}
	rows := []rejectRow{}
	for _, r := range cutPage(rejects, part) {
		rows = append(rows, rejectRow{r.Source, r.Partition, json.Number(r.Offset), string(r.Reason), r.Message, s.timeText(r.Time)})
	}
	if asCSV {
		return sendCSV(c.csv("rejects", "source", "partition", "offset", "reason", "message", "time"), rows,
			func(r rejectRow) []any { return []any{r.Source, r.Partition, r.Offset, r.Reason, r.Message, r.Time} })
	}
	return c.json(map[string]any{"rejects": rows})
}

func (s *server) getBackfills(c *call) error {
	asCSV := c.wantsCSV()
	if err := c.done(); err != nil {
		return err
	}
	status, err := s.Store.Jobs.Status(c.ctx)
	if err != nil {
		return err
	}
	if !asCSV {
		return c.json(status)
	}
	t := c.csv("backfills", "job", "kind", "started", "finished", "state", "rows", "rejected", "cursor", "range", "error")
	for _, job := range status.Jobs {
		for _, run := range job.Runs {
			var finished, cursor any
			if !run.Finished.IsZero() {
				finished = instantText(run.Finished)
			}
			if run.Cursor != nil {
				cursor = run.Cursor
			}
			if err := t.row(job.Job, job.Kind, instantText(run.Started), finished, run.State, run.Rows, run.Rejected, cursor, run.Range, run.Error); err != nil {
				return err
			}
		}
	}
	return t.close()
}
