package app

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	// sampleMessages is about how many of an input's latest messages are read, over all its
	// partitions. Each partition gives at least minPartitionSample.
	sampleMessages     = 1000
	minPartitionSample = 10
	sampleReplyBytes   = 1 << 20
)

// inputSample is what the latest messages of one input would become.
type inputSample struct {
	client  *kafka.Client
	decoder *kafka.Decoder
	reader  *schema.MessageReader

	messages int
	preview  rows.Preview
	// hasUnorderedEvents says that the changes of one reading may be on different partitions.
	hasUnorderedEvents bool
}

// checkInputs tries the mapping of each input that has topics, and shows the result.
func checkInputs(out io.Writer, client *kafka.Client, rules schema.Rules, try func(string, func(context.Context) error)) {
	for _, section := range []string{"usage", "readings"} {
		inputs := rules.ReadingInputs
		if section == "usage" {
			inputs = rules.UsageInputs
		}
		for _, name := range slices.Sorted(maps.Keys(inputs)) {
			if len(inputs[name].Topics) == 0 {
				continue
			}
			sample := inputSample{client: client}
			try(section+".inputs."+name, func(ctx context.Context) error {
				if err := sample.read(ctx, rules, section == "usage", inputs[name]); err != nil {
					return kafka.Explain(err)
				}
				if sample.preview.Records == 0 && sample.preview.Rejected > 0 {
					return errors.New("none of its latest messages gives a record, and some are rejected")
				}
				return nil
			})
			sample.print(out, rules.Zone)
		}
	}
}

func (s *inputSample) read(ctx context.Context, rules schema.Rules, usage bool, input schema.Input) error {
	records, err := schema.NewDecoder(rules)
	if err != nil {
		return err
	}
	if s.reader, err = records.NewMessageReader(usage, &input.Mapping); err != nil {
		return err
	}
	if s.decoder, err = kafka.NewDecoder(); err != nil {
		return err
	}
	partitions, _, err := s.client.Partitions(ctx, input.Topics)
	if err != nil {
		return err
	}
	all := s.client.Bounds(ctx, partitions)
	used := map[string]int{} // how many of each topic's partitions hold messages
	for _, p := range partitions {
		if all[p.ID].Err != nil {
			return fmt.Errorf("%s: %w", p.ID, all[p.ID].Err)
		}
		if all[p.ID].End > all[p.ID].Start {
			used[p.Topic]++
		}
	}
	for _, p := range partitions {
		bounds, share := all[p.ID], max(sampleMessages/len(input.Topics)/max(used[p.Topic], 1), minPartitionSample)
		at := kafka.PartitionOffset{Partition: p, Offset: max(bounds.Start, bounds.End-int64(share))}
		for at.Offset < bounds.End {
			if at.Offset, err = s.fetch(ctx, at, used[p.Topic] > 1); err != nil {
				return fmt.Errorf("%s: %w", p.ID, err)
			}
		}
	}
	return nil
}

// fetch adds the messages of one reply, and returns the offset after them.
func (s *inputSample) fetch(ctx context.Context, at kafka.PartitionOffset, severalPartitions bool) (int64, error) {
	chunks, err := s.client.Fetch(ctx, []kafka.PartitionOffset{at}, sampleReplyBytes, 0)
	if err != nil {
		return 0, err
	}
	chunk, now := &chunks[0], time.Now().UnixMilli()
	if chunk.Err != nil || chunk.Next == at.Offset {
		return 0, cmp.Or(chunk.Err, kafka.ErrUnanswered)
	}
	return chunk.Next, s.decoder.Decode(chunk, func(r *kafka.Record) error {
		if r.Count == 0 || r.Unreadable != nil {
			return r.Unreadable
		}
		s.messages++
		s.hasUnorderedEvents = s.hasUnorderedEvents || severalPartitions && !s.reader.KeyKeepsOrder(r.Key)
		s.reader.Read(r.Key, r.Value, r.Timestamp, now, func(record *schema.Record) {
			switch {
			case record.Err != nil:
				s.preview.Skip(record.Err, fmt.Sprintf("offset %d of %s", r.Offset, at.ID))
			case record.Usage != nil:
				s.preview.AddUsage(record.Usage)
			default:
				s.preview.AddReading(record.Reading)
			}
		})
		return nil
	})
}

// print ignores errors, since the exit status also gives the result.
func (s *inputSample) print(out io.Writer, zone *time.Location) {
	_, _ = fmt.Fprintf(out, "Latest messages read: %d\n", s.messages)
	if s.messages > 0 {
		_ = s.preview.Print(out, zone)
	}
	if s.preview.Filtered > 0 && s.preview.Records+s.preview.Rejected == 0 {
		_, _ = fmt.Fprintln(out, "WARNING every record was filtered. Check the paths and patterns of the setting only.")
	}
	if s.hasUnorderedEvents {
		_, _ = fmt.Fprintln(out, "WARNING the key of these change events has columns other than a reading's series and time, and the topic has several partitions. "+
			"If a row is deleted and inserted again, the delete can be applied last. Give the topic one partition, or set the connector's message.key.columns to the columns of the series.")
	}
}
