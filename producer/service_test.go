package producer_test

import (
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/producer"
	"github.com/tallymeter/tallymeter/schema"

	"github.com/twmb/franz-go/pkg/kgo"
)

func TestCountsGaugesAndRenewedHoldsNameTheServiceAndEnv(t *testing.T) {
	kafka := testenv.Kafka(t)
	topic := kafka.CreateTopic(t, 1)
	p, err := producer.New(producer.Config{Brokers: kafka.Brokers, UsageTopic: topic, Service: "结算", Env: "prod"})
	if err != nil {
		t.Fatal(err)
	}
	p.Count("api", "counted", 1)
	p.Gauge("system", "memory", 1)
	p.Hold("config", "held")
	if err := p.Flush(t.Context()); err != nil {
		t.Fatal(err)
	}
	if err := p.Close(); err != nil { // This reports the hold again, as each hour does.
		t.Fatal(err)
	}

	client := kafka.Client(t, kgo.ConsumeTopics(topic))
	for left := 4; left > 0; {
		fetches := client.PollFetches(t.Context())
		if err := fetches.Err(); err != nil {
			t.Fatal(err)
		}
		for _, record := range fetches.Records() {
			left--
			var event schema.UsageEvent
			if err := schema.Unmarshal(record.Value, &event); err != nil {
				t.Fatal(err)
			}
			if event.Service != "结算" || event.Env != "prod" {
				t.Errorf("a record does not name its reader: %v", &event)
			}
		}
	}
}

func TestANameThatTheConsumerWouldIgnoreIsRefused(t *testing.T) {
	for _, name := range []string{strings.Repeat("x", 257), strings.Repeat("字", 86), "\xff"} {
		for setting, config := range map[string]producer.Config{"Service": {Service: name}, "Env": {Env: name}} {
			config.Brokers = []string{testenv.FreeAddr(t)}
			if _, err := producer.New(config); err == nil || !strings.Contains(err.Error(), setting) {
				t.Errorf("%s = %.10q: the error is %v", setting, name, err)
			}
		}
	}
}
