package ingest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/conn/waiting"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/erases"
)

// erasePoll is how often the erase topic is read, and Redis is compared with it.
const erasePoll = 500 * time.Millisecond

// EraseTopicOptions are what an EraseTopic needs.
type EraseTopicOptions struct {
	Name      string
	Client    *kafka.Client
	Publisher *kafka.Publisher
	Store     *store.Store
	Logger    *slog.Logger
	// ReadOnly is for an instance that may not write to Redis. It still reads the topic, so
	// that its answers can say when an erase is not applied yet.
	ReadOnly bool
}

// EraseTopic is the topic that holds an app's erases. Every instance reads all of it, outside the
// consumer group. An erase can be applied any number of times and in any order, so the topic
// needs no position in the ledger. It is safe for concurrent use.
type EraseTopic struct {
	EraseTopicOptions
	// reading is held while the topic is read. Unlike a mutex, it lets a request stop waiting.
	reading chan struct{}
	// next is the offset at which to go on. A partition is read again from its start under a new
	// leader or a new topic ID, since its offsets may then have been used again.
	next map[kafka.Partition]int64
	wake chan struct{}
}

// topicRead is the result of reading the erase topic to its end.
type topicRead struct {
	found []erases.Erase
	ends  map[kafka.Partition]int64
	// written counts all the records that the topic has had, and dropped those that it has no longer.
	written, dropped int64
}

// NewEraseTopic does no I/O.
func NewEraseTopic(o EraseTopicOptions) *EraseTopic {
	return &EraseTopic{EraseTopicOptions: o, reading: make(chan struct{}, 1), wake: make(chan struct{}, 1)}
}

// Run follows the topic and applies its erases, until ctx ends.
func (t *EraseTopic) Run(ctx context.Context) {
	wait := waiting.For(t.Logger, "the erases to be applied")
	for ctx.Err() == nil {
		err := t.catchUp(ctx)
		if !t.ReadOnly {
			err = errors.Join(err, t.Store.ApplyErases(ctx))
		}
		if err == nil {
			wait.Succeed()
		} else if ctx.Err() == nil {
			wait.Fail(kafka.Explain(err))
		}
		select {
		case <-time.After(erasePoll):
		case <-t.wake:
		case <-ctx.Done():
		}
	}
}

// Publish returns once Kafka has the erases. It fails with kafka.ErrExpires, and sends nothing, if
// the topic would not keep them.
func (t *EraseTopic) Publish(ctx context.Context, some []erases.Erase) error {
	if err := t.Client.CheckNeverExpires(ctx, t.Name); err != nil {
		return t.explain(err)
	}
	records := make([]*kgo.Record, len(some))
	for i, e := range some {
		text := []byte(e.String())
		// Each erase is its own key, so that compaction removes none.
		records[i] = &kgo.Record{Topic: t.Name, Key: text, Value: text}
	}
	if err := t.Publisher.Publish(ctx, records); err != nil {
		return t.explain(err)
	}
	t.Store.Erases.Learn(some...)
	// This tells the other instances at once. If it fails, Run tries again and reports why.
	_ = t.catchUp(ctx)
	select {
	case t.wake <- struct{}{}:
	default:
	}
	return nil
}

// Check fails if the topic cannot be read, if it can expire, or if it has lost erases.
func (t *EraseTopic) Check(ctx context.Context) error {
	if err := t.Client.CheckTopic(ctx, kafka.Read, t.Name); err != nil {
		return err
	}
	if err := t.Client.CheckNeverExpires(ctx, t.Name); err != nil {
		return err
	}
	// Redis is read first, since it gets each erase after the topic does.
	stored, err := t.Store.Erases.Load(ctx)
	if err != nil {
		return err
	}
	read, err := t.read(ctx, nil)
	if lost := len(stored.Without(new(erases.Set).With(read.found...))); err == nil && lost > 0 {
		return fmt.Errorf("it lacks %d erases that Redis has, so a replay would bring their readings back: "+
			"copy them to it as docs/erasing.md describes", lost)
	}
	return err
}

func (t *EraseTopic) explain(err error) error {
	return fmt.Errorf("the topic %s of readings.erase_topic: %w", t.Name, err)
}

// catchUp learns every erase that is in the topic now, and makes all writers heed it.
func (t *EraseTopic) catchUp(ctx context.Context) error {
	select {
	case t.reading <- struct{}{}:
		defer func() { <-t.reading }()
	case <-ctx.Done():
		return ctx.Err()
	}
	read, err := t.read(ctx, t.next)
	if err != nil {
		return kafkaError{t.explain(err)}
	}
	t.Store.Erases.Learn(read.found...)
	t.next = read.ends
	if t.ReadOnly {
		return nil
	}
	// This comes first, since Save lets readings be written.
	if err := t.Store.Erases.NoteDropped(ctx, read.written, read.dropped); err != nil {
		return err
	}
	return t.Store.Erases.Save(ctx)
}

// read reads the topic from some offsets on.
func (t *EraseTopic) read(ctx context.Context, from map[kafka.Partition]int64) (topicRead, error) {
	partitions, missing, err := t.Client.Partitions(ctx, []string{t.Name})
	if err != nil {
		return topicRead{}, err
	}
	if len(missing) > 0 {
		return topicRead{}, errors.New("it does not exist, and no reading is applied without it: create it with retention.ms=-1")
	}
	read := topicRead{ends: map[kafka.Partition]int64{}}
	all := t.Client.Bounds(ctx, partitions)
	for _, p := range partitions {
		bounds := all[p.ID]
		if bounds.Err != nil {
			return topicRead{}, bounds.Err
		}
		at := kafka.PartitionOffset{Partition: p, Offset: from[p]}
		if at.Offset < bounds.Start || at.Offset > bounds.End {
			at.Offset = bounds.Start
		}
		for at.Offset < bounds.End {
			if read.found, at.Offset, err = t.fetch(ctx, read.found, at); err != nil {
				return topicRead{}, err
			}
		}
		read.ends[p], read.written, read.dropped = at.Offset, read.written+at.Offset, read.dropped+bounds.Start
	}
	return read, nil
}

// fetch appends the erases of one reply, and returns the offset after them.
func (t *EraseTopic) fetch(ctx context.Context, found []erases.Erase, at kafka.PartitionOffset) ([]erases.Erase, int64, error) {
	chunks, err := t.Client.Fetch(ctx, []kafka.PartitionOffset{at}, minReplyBytes, 0)
	if err != nil {
		return nil, 0, err
	}
	chunk := &chunks[0]
	if chunk.Err != nil || chunk.Next == at.Offset {
		return nil, 0, cmp.Or(chunk.Err, kafka.ErrUnanswered)
	}
	decoder, err := kafka.NewDecoder()
	if err != nil {
		return nil, 0, err
	}
	err = decoder.Decode(chunk, func(r *kafka.Record) error {
		if r.Count == 0 || r.Unreadable != nil {
			return r.Unreadable
		}
		if e, err := erases.Parse(string(r.Value)); err == nil {
			found = append(found, e)
		} else {
			t.Logger.Warn("ignoring a record that is no erase", "topic", t.Name, "partition", at.Number, "offset", r.Offset)
		}
		return nil
	})
	return found, chunk.Next, err
}
