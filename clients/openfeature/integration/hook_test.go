package integration_test

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"testing"
	"time"

	"github.com/open-feature/go-sdk/openfeature"
	"github.com/open-feature/go-sdk/openfeature/memprovider"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	tallyhook "github.com/tallymeter/tallymeter/clients/openfeature"
	"github.com/tallymeter/tallymeter/producer"
	"github.com/tallymeter/tallymeter/schema"
)

// start returns a client whose flags "on" and "never-asked" are true.
func start(t *testing.T, config producer.Config) (*openfeature.Client, *producer.Producer) {
	config.Logger = slog.New(slog.DiscardHandler)
	p, err := producer.New(config)
	if err != nil {
		t.Fatal(err)
	}
	on := memprovider.InMemoryFlag{State: memprovider.Enabled, DefaultVariant: "on", Variants: map[string]any{"on": true}}
	provider := memprovider.NewInMemoryProvider(map[string]memprovider.InMemoryFlag{"on": on, "never-asked": on})
	if err := openfeature.SetNamedProviderAndWait(t.Name(), provider); err != nil {
		t.Fatal(err)
	}
	client := openfeature.NewClient(t.Name())
	client.AddHooks(tallyhook.NewHook(p, "flags"))
	return client, p
}

type refusingHook struct{ openfeature.UnimplementedHook }

func (refusingHook) Before(context.Context, openfeature.HookContext, openfeature.HookHints) (*openfeature.EvaluationContext, error) {
	return nil, errors.New("refused")
}

func TestEachEvaluationCountsWhateverItsResult(t *testing.T) {
	brokers := startKafka(t).ListenAddrs()
	client, p := start(t, producer.Config{Brokers: brokers})
	ctx, nobody := t.Context(), openfeature.EvaluationContext{}
	client.Boolean(ctx, "on", false, nobody)
	client.Boolean(ctx, "on", false, nobody)
	client.String(ctx, "on", "of the wrong type", nobody)
	client.Int(ctx, "missing", 0, nobody)
	client.Boolean(ctx, "refused", false, nobody, openfeature.WithHooks(refusingHook{}))
	if err := p.Close(); err != nil {
		t.Fatal(err)
	}

	want := map[string]uint64{"flags on": 3, "flags missing": 1, "flags refused": 1}
	if got := published(t, brokers); !maps.Equal(got, want) {
		t.Errorf("published %v, want %v", got, want)
	}
}

func startKafka(t *testing.T) *kfake.Cluster {
	kafka, err := kfake.NewCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "config-usage"))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(kafka.Close)
	return kafka
}

// published sums the uses in the topic, which is small enough for one fetch.
func published(t *testing.T, brokers []string) map[string]uint64 {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics("config-usage"))
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	sums := map[string]uint64{}
	for _, record := range client.PollFetches(ctx).Records() {
		var event schema.UsageEvent
		if err := schema.Unmarshal(record.Value, &event); err != nil {
			t.Fatal(err)
		}
		for key, n := range event.Counts {
			sums[event.Category+" "+key] += n
		}
	}
	return sums
}

func TestEvaluationsSucceedWhileKafkaIsDown(t *testing.T) {
	kafka := startKafka(t)
	brokers := kafka.ListenAddrs()
	kafka.Close()
	client, p := start(t, producer.Config{Brokers: brokers, Interval: time.Millisecond, Timeout: time.Millisecond})
	const evaluations = 1000
	for range evaluations {
		if on, err := client.BooleanValue(t.Context(), "on", false, openfeature.EvaluationContext{}); !on || err != nil {
			t.Fatalf("the flag is %t, with the error %v", on, err)
		}
	}
	_ = p.Close() // Kafka is down.
	if p.Dropped() < evaluations {
		t.Errorf("%d uses were dropped, want %d", p.Dropped(), evaluations)
	}
}

type holds map[string]bool

func (holds) Count(string, string, int64) {}
func (h holds) Hold(category, key string) { h[category+" "+key] = true }

func TestAFlagThatIsEvaluatedOnceIsHeld(t *testing.T) {
	held := holds{}
	client := openfeature.NewClient(t.Name())
	client.AddHooks(tallyhook.NewHook(held, "flags"))
	client.Boolean(t.Context(), "at-start-up", false, openfeature.EvaluationContext{})
	if len(held) != 1 || !held["flags at-start-up"] {
		t.Errorf("held: %v", held)
	}
}
