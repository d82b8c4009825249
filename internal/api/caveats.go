package api

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/progress"
	"github.com/tallymeter/tallymeter/internal/report"
)

const (
	tolerableLag = 5 * time.Minute
	// kafkaPatience leaves a query time to answer from Redis while Kafka is down.
	kafkaPatience = 3 * time.Second
)

func (s *server) progressOn(ctx context.Context, topics []string) (progress.Status, error) {
	if len(topics) == 0 {
		return progress.Status{}, nil
	}
	ctx, cancel := context.WithTimeout(ctx, min(kafkaPatience, s.Config.QueryTimeout/2))
	defer cancel()
	return s.Progress.Status(ctx, topics)
}

// streamCaveats says why Redis may lack records of the topics that date from
// since (Unix milliseconds) or later. The list is never nil. Call it before
// reading the data: asked afterwards, it could vouch for records that the read missed.
func (s *server) streamCaveats(ctx context.Context, topics []string, since int64) ([]report.Caveat, error) {
	caveats := []report.Caveat{}
	status, err := s.progressOn(ctx, topics)
	if records, waited := status.Lag(); err != nil {
		caveats = append(caveats, report.Caveat{
			Code: report.Lagging, Message: "Kafka cannot be asked whether records are waiting: " + err.Error(),
		})
	} else if waited > tolerableLag {
		caveats = append(caveats, report.Caveat{
			Code: report.Lagging, Message: fmt.Sprintf("%d records are not applied yet, and the oldest has waited %s.", records, waited.Round(time.Second)),
		})
	} else if records, waited := status.Held(); waited > tolerableLag {
		caveats = append(caveats, report.Caveat{
			Code: report.Lagging, Message: fmt.Sprintf("A Kafka transaction has been open for %s, and holds back %d records.", waited.Round(time.Second), records),
		})
	} else if n := len(status.Missing); n > 0 && n < len(topics) {
		// With no topic at all, the silence shows. Here the others would hide it.
		caveats = append(caveats, report.Caveat{
			Code: report.Lagging, Message: fmt.Sprintf("Kafka has no topic %s, so records may be going to another name.", strings.Join(status.Missing, ", ")),
		})
	}

	losses, err := s.Store.Ledger.Losses(ctx)
	if err != nil {
		return nil, err
	}
	var lost int64
	for _, loss := range losses {
		if loss.Until >= since && slices.Contains(topics, loss.Topic) {
			lost += loss.To - loss.From
		}
	}
	if lost > 0 {
		caveats = append(caveats, report.Caveat{
			Code: report.RecordsLost, Message: fmt.Sprintf("Kafka dropped up to %d records before they were read, and they may belong to this range.", lost),
		})
	}
	return caveats, nil
}

// unfinishedJobs names the backfills of a kind that have loaded only some of their rows.
func (s *server) unfinishedJobs(ctx context.Context, kind string) (names []string, err error) {
	status, err := s.jobs.Status(ctx)
	for _, job := range status.Jobs {
		if job.Kind == kind && job.Cursor != nil && !job.Complete {
			names = append(names, job.Job)
		}
	}
	return names, err
}

// readingCaveats is streamCaveats for readings, which may also wait in a table.
func (s *server) readingCaveats(ctx context.Context, since int64) ([]report.Caveat, error) {
	caveats, err := s.streamCaveats(ctx, s.ReadingTopics, since)
	if err != nil {
		return nil, err
	}
	jobs, err := s.unfinishedJobs(ctx, "readings")
	if len(jobs) > 0 {
		caveats = append(caveats, report.Caveat{
			Code: report.BackfillIncomplete, Message: fmt.Sprintf("The backfill %s has not reached its last row.", strings.Join(jobs, ", ")),
		})
	}
	return caveats, err
}

// caveatHeader puts the codes in a header, since CSV has no place for them.
func (c *call) caveatHeader(caveats []report.Caveat) {
	var codes []string
	for _, caveat := range caveats {
		codes = append(codes, caveat.Code)
	}
	if len(codes) > 0 {
		c.w.Header().Set("Tallymeter-Caveats", strings.Join(codes, ", "))
	}
}
