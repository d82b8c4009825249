package producer

import (
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	// recordBytes is under the consumer's 1 MiB, and the 1,000,000 bytes that
	// Kafka's clients allow by default.
	recordBytes = 900_000
	// countBytes is the most that protobuf adds to a key in counts.
	countBytes = 16
)

// countEvents groups sums into events by category and minute, and splits any event that would
// pass the consumer's limits.
func countEvents(sums map[keyMinute]*uint64) []*schema.UsageEvent {
	type openEvent struct {
		event *schema.UsageEvent
		size  int
	}
	var events []*schema.UsageEvent
	open := map[keyMinute]*openEvent{}
	for c, n := range sums {
		group := keyMinute{usageKey: usageKey{category: c.category}, minute: c.minute}
		size := len(c.key) + countBytes
		p := open[group]
		if p == nil || len(p.event.Counts) == schema.MaxKeys || p.size+size > recordBytes {
			p = &openEvent{event: &schema.UsageEvent{
				Category: c.category,
				Time:     timestamppb.New(time.Unix(c.minute*60, 0)),
				Counts:   map[string]uint64{},
			}}
			open[group] = p
			events = append(events, p.event)
		}
		p.event.Counts[c.key] = *n
		p.size += size
	}
	return events
}

// gaugeEvent holds one gauge, because an event has one time and the latest wins.
func gaugeEvent(n usageKey, g gauge) *schema.UsageEvent {
	return &schema.UsageEvent{
		Category: n.category,
		Time:     timestamppb.New(g.time),
		Gauges:   map[string]float64{n.key: g.value},
	}
}

// dropCountOf returns what losing an event adds to the number of dropped uses.
func dropCountOf(event *schema.UsageEvent) uint64 {
	total := uint64(len(event.Gauges))
	for _, n := range event.Counts {
		total += max(n, 1)
	}
	return total
}
