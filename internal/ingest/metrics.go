package ingest

import (
	"context"
	"strconv"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/schema"
)

var (
	lagRecords = prometheus.NewDesc("tallymeter_consumer_lag_records",
		"The last stable offset less the offset applied in Redis.", []string{"topic", "partition"}, nil)
	lagSeconds = prometheus.NewDesc("tallymeter_consumer_lag_seconds",
		"How long the oldest unapplied record has waited; 0 when caught up.", []string{"topic", "partition"}, nil)
	waitingFor = prometheus.NewDesc("tallymeter_consumer_waiting",
		"1 while the consumer waits for Kafka, Redis or a missing topic, or is throttled by a Kafka quota.", []string{"cause"}, nil)
)

type metrics struct {
	consumer *consumer
	lanes    atomic.Pointer[[]*lane]

	applied, rejected, lost *prometheus.CounterVec
	duplicates, filtered    *prometheus.CounterVec
	flushSeconds            prometheus.Histogram
	flushErrors, rewinds    prometheus.Counter
	letters, letterErrors   prometheus.Counter
}

func newMetrics(c *consumer) *metrics {
	factory := promauto.With(c.Registry)
	counter := func(name, help string) prometheus.Counter {
		return factory.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	m := &metrics{
		consumer:     c,
		applied:      counters("tallymeter_records_total", "Records applied.", "topic"),
		duplicates:   counters("tallymeter_duplicate_records_total", "Usage records whose ID had been applied.", "topic"),
		filtered:     counters("tallymeter_filtered_records_total", "Records that a mapping left out.", "topic"),
		rejected:     counters("tallymeter_rejected_records_total", "Records rejected.", "topic", "reason"),
		lost:         counters("tallymeter_lost_records_total", "Offsets that Kafka dropped before they were applied.", "topic"),
		flushErrors:  counter("tallymeter_flush_errors_total", "Flushes that failed."),
		rewinds:      counter("tallymeter_rewinds_total", "Times the consumer went back to what Redis holds."),
		letters:      counter("tallymeter_dead_letters_total", "Rejected records copied to the dead-letter topic."),
		letterErrors: counter("tallymeter_dead_letter_errors_total", "Rejected records whose copy Kafka did not confirm."),
		flushSeconds: factory.NewHistogram(prometheus.HistogramOpts{
			Name: "tallymeter_flush_duration_seconds", Help: "How long a flush took.",
			Buckets: prometheus.ExponentialBuckets(0.002, 2, 15),
		}),
	}
	// A series must be seen at 0 for its first increase to raise an alert.
	for _, topic := range c.topics {
		m.applied.WithLabelValues(topic)
		m.filtered.WithLabelValues(topic)
		m.lost.WithLabelValues(topic)
		for _, reason := range schema.Reasons() {
			m.rejected.WithLabelValues(topic, string(reason))
		}
	}
	for _, topic := range c.UsageTopics {
		m.duplicates.WithLabelValues(topic)
	}
	m.watch(nil)
	c.Registry.MustRegister(m)
	return m
}

func (m *metrics) count(topic string, c counts) {
	m.applied.WithLabelValues(topic).Add(float64(c.applied))
	m.filtered.WithLabelValues(topic).Add(float64(c.filtered))
	m.lost.WithLabelValues(topic).Add(float64(c.compacted))
	for reason, n := range c.rejected {
		m.rejected.WithLabelValues(topic, string(reason)).Add(float64(n))
	}
}

func (m *metrics) countOutcome(topic string, o change.Outcome) {
	m.applied.WithLabelValues(topic).Add(float64(o.Applied))
	m.duplicates.WithLabelValues(topic).Add(float64(o.Duplicates))
}

func (m *metrics) watch(lanes []*lane) { m.lanes.Store(&lanes) }

// Describe implements prometheus.Collector.
func (m *metrics) Describe(descs chan<- *prometheus.Desc) {
	descs <- lagRecords
	descs <- lagSeconds
	descs <- waitingFor
}

// Collect measures the lag of the partitions that this instance owns. It asks
// Kafka and not Redis, so the lag goes on rising while Redis is down.
func (m *metrics) Collect(out chan<- prometheus.Metric) {
	c := m.consumer
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	if positions := c.owned.positions(); len(positions) > 0 {
		for _, p := range c.Monitor.FromPositions(context.Background(), c.topics, positions) {
			gauge(lagRecords, float64(p.Lag), p.Topic, strconv.Itoa(int(p.Partition)))
			gauge(lagSeconds, p.Waited.Seconds(), p.Topic, strconv.Itoa(int(p.Partition)))
		}
	}
	causes := map[string]bool{
		"kafka":    c.kafkaWait.Active() || c.groupWait.Active(),
		"topic":    c.topicWait.Active(),
		"throttle": c.throttleWait.Active(),
		"redis":    c.awaitingStore.Load(),
	}
	for _, l := range *m.lanes.Load() {
		causes["kafka"] = causes["kafka"] || l.fetchWait.Active()
		causes["redis"] = causes["redis"] || l.redisWait.Active()
	}
	for cause, active := range causes {
		if active {
			gauge(waitingFor, 1, cause)
		} else {
			gauge(waitingFor, 0, cause)
		}
	}
}
