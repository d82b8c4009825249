package ingest

import (
	"errors"
	"fmt"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

// apply adds one step to the batch. A message may hold several records, and all of them go in
// one batch, since a position cannot point inside a message. It returns the dead letter for the
// rejected ones, if one is wanted.
func (c *cursor) apply(b *change.Batch, r *kafka.Record, now int64) *kgo.Record {
	if r.Removed > 0 || c.gaps.undated {
		c.noteGaps(r, now)
	}
	c.at.Offset, c.at.Epoch = r.Offset+1, r.Epoch
	if r.Count == 0 {
		return nil
	}
	if r.Offset >= c.highestNext {
		c.source.Has = nil
	}
	tally := change.Tally{Usage: c.lane.usage}
	if tally.Usage {
		arrived := now
		if r.Timestamp > 0 {
			arrived = min(r.Timestamp, now)
		}
		tally.Day = c.lane.Store.Layout.Calendar.DayOf(arrived)
		c.reach.observe(arrived)
	}
	if r.Unreadable != nil {
		return c.deadLetter(b, r, r.Value, c.reject(b, r, tally, c.unreadable(r, now), now))
	}
	var first *change.Reject
	c.reader.Read(r.Key, r.Value, r.Timestamp, now, func(record *schema.Record) {
		switch {
		case record.Err == nil:
			c.add(b, record, tally, stampOf(r, now))
		case errors.Is(record.Err, schema.ErrFiltered):
			if b.Count(&c.source, change.Tally{Filtered: true}, 1) {
				c.counts.filtered++
			}
		default:
			if note := c.reject(b, r, tally, record, now); first == nil {
				first = note
			}
		}
	})
	if first == nil {
		return nil
	}
	return c.deadLetter(b, r, c.reader.Rejected(r.Value), first)
}

// add adds a checked record to the batch, and tallies it.
func (c *cursor) add(b *change.Batch, record *schema.Record, tally change.Tally, stamp int64) {
	switch {
	case !c.lane.usage:
		b.AddReading(&c.source, record.Reading)
	case len(record.Usage.ID) > 0:
		b.AddIdentified(&c.source, record.Usage, stamp, tally)
		return
	default:
		b.AddUsage(&c.source, record.Usage)
	}
	if b.Count(&c.source, tally, 1) {
		c.counts.applied++
	}
}

// unreadable stands for the records of a Kafka batch that cannot be decoded. They may have been
// about anything.
func (c *cursor) unreadable(r *kafka.Record, now int64) *schema.Record {
	rejection := &schema.Rejection{
		Reason:  schema.ReasonMalformed,
		Message: fmt.Sprintf("%v; its %d records up to this offset are skipped", r.Unreadable, r.Count),
	}
	if errors.Is(r.Unreadable, kafka.ErrTooLarge) {
		rejection.Reason = schema.ReasonTooLarge
	}
	subject := c.lane.recordDecoder.CompleteSubject(schema.Subject{IsReading: !c.lane.usage}, 0, now)
	subject.Unnamed = false
	return &schema.Record{Err: rejection, Subjects: []schema.Subject{subject}}
}

// reject tallies a rejected record, and notes which data lacks it. It returns nil if Redis
// already has the rejection.
func (c *cursor) reject(b *change.Batch, r *kafka.Record, tally change.Tally, record *schema.Record, now int64) *change.Reject {
	why, _ := errors.AsType[*schema.Rejection](record.Err)
	tally.Reason = why.Reason
	if !b.Count(&c.source, tally, r.Count) {
		return nil
	}
	if c.counts.rejected == nil {
		c.counts.rejected, c.counts.firstRejected = map[schema.Reason]int64{}, r.Offset
	}
	c.counts.rejected[why.Reason] += r.Count
	note := change.Reject{
		Source: c.Topic, Partition: c.Number, Offset: strconv.FormatInt(r.Offset, 10),
		Reason: why.Reason, Message: why.Message, Time: now,
	}
	c.source.Arrived = r.Timestamp
	b.Note(&c.source, note, record.Subjects...)
	for _, subject := range record.Subjects {
		b.AddOmission(&c.source, c.Topic, why.Reason, subject, r.Count)
	}
	return &note
}

// deadLetter returns nil if there is no note, or if the letter was already sent before a flush
// that then failed.
func (c *cursor) deadLetter(b *change.Batch, r *kafka.Record, value []byte, note *change.Reject) *kgo.Record {
	if note == nil || c.copied.Log == c.at.Log && r.Epoch <= c.copied.Epoch && r.Offset < c.copied.Offset {
		return nil
	}
	return c.lane.letters.build(b, r, value, *note)
}
