package caveat

import (
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// lossyApp is a source that has Redis alone.
type lossyApp struct {
	Source
	t      *testing.T
	client redis.UniversalClient
}

func newLossyApp(t *testing.T) *lossyApp {
	l, err := format.NewLayout("app", format.Settings{Shards: 2, Timezone: "UTC", BucketSlots: 8})
	if err != nil {
		t.Fatal(err)
	}
	client := testenv.Redis(t).Client()
	return &lossyApp{Source{Store: store.New(client, l, store.Retention{}), Now: time.Now}, t, client}
}

func (a *lossyApp) lose(shard int, loss change.Loss) {
	a.t.Helper()
	shards := make([]change.Shard, 2)
	shards[shard].Losses = []change.Loss{loss}
	if err := a.Store.Flush(a.t.Context(), shards, nil); err != nil {
		a.t.Fatal(err)
	}
}

func (a *lossyApp) expect(kind Kind, want int) Causes {
	a.t.Helper()
	causes, err := a.Causes(a.t.Context(), kind)
	if err != nil || len(causes) != want {
		a.t.Fatalf("the causes for %s are %+v, %v; want %d", kind, causes, err, want)
	}
	return causes
}

func TestALossKnowsItsKindWithoutTheConfiguration(t *testing.T) {
	a := newLossyApp(t)
	a.lose(0, change.Loss{Topic: "uses", From: 1, To: 5, Until: 1000, Kind: Usage})
	a.expect(Usage, 1)
	a.expect(Readings, 0)
}

func TestALossOfTheFirstReleaseTouchesBothKindsUnlessItsTopicIsConfigured(t *testing.T) {
	a := newLossyApp(t)
	a.client.SAdd(t.Context(), "app:{1}:#lost", `{"topic":"meters","partition":0,"log":"x","from":1,"to":5,"until":1000}`)
	a.Topics = map[Kind][]string{Usage: {"uses"}}
	a.expect(Usage, 1)
	a.expect(Readings, 1)
	a.Topics[Readings] = []string{"meters"}
	a.expect(Usage, 0)
	a.expect(Readings, 1)
}

func TestAnAcknowledgedLossReturnsOnlyWhenItGrows(t *testing.T) {
	a := newLossyApp(t)
	acknowledge := func() {
		t.Helper()
		if _, err := a.Acknowledge(t.Context(), []string{a.expect(Usage, 1)[0].ID}); err != nil {
			t.Fatal(err)
		}
		a.expect(Usage, 0)
	}
	loss := change.Loss{Topic: "uses", From: 1, To: 5, Until: 1000, Kind: Usage}
	a.lose(0, loss)
	acknowledge()
	a.lose(1, loss)
	a.expect(Usage, 0)

	loss.From, loss.To = 5, 9
	a.lose(0, loss)
	acknowledge()
	loss.Until = 2000 // Later, the other shard misses the same offsets.
	a.lose(1, loss)
	acknowledge()
}
