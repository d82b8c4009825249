package ingest

import (
	"fmt"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// readCompacted reads up to an offset from a log that has kept one record in every
// few, with a flush after each hundred records.
func (w *world) readCompacted(every, end int64) {
	w.logs = [][]kafka.Record{make([]kafka.Record, end)}
	o := &owner{store: w.newStore()}
	if err := w.open(o); err != nil {
		w.t.Fatal(err)
	}
	c := o.cursors[0]
	c.lane.owned.assign(nil)
	for c.at.Offset < end {
		batch := change.NewBatch(w.layout, 1<<30)
		c.beginChunk(batch, &kafka.Chunk{Next: end, End: end}, time.Now())
		for n := 0; n < 100 && c.at.Offset < end; n++ {
			kept := c.at.Offset/every*every + every - 1
			c.apply(batch, &kafka.Record{Offset: kept, Removed: kept - c.at.Offset, Count: 1, Value: []byte(`{"key":"a"}`)}, time.Now().UnixMilli())
		}
		move := c.endBatch(batch).move
		if err := o.store.Flush(w.t.Context(), batch.Shards(), []ledger.Move{move}); err != nil {
			w.t.Fatal(err)
		}
	}
}

func TestEachShardKeepsOneEntryForAllTheHolesThatItMissed(t *testing.T) {
	client := testenv.Redis(t).Client()
	l := must(format.NewLayout("app", format.Settings{Shards: 2, Timezone: "UTC", BucketSlots: 8}))
	w := &world{t: t, usage: true, client: client, layout: l}
	w.readCompacted(1, 301)
	if losses := must(w.newStore().Ledger.Losses(t.Context())); len(losses) > 0 {
		t.Fatalf("a whole log gave the losses %+v", losses)
	}

	// The first shard is lost, and replays a log that has been compacted meanwhile.
	client.Del(t.Context(), client.Keys(t.Context(), l.Prefix(0)+"*").Val()...)
	w.readCompacted(3, 900)
	for shard, want := range []string{"0 600 899", "301 399 899"} {
		entries := client.HVals(t.Context(), l.Prefix(shard)+"#unread").Val()
		if len(entries) != 1 || entries[0][:len(want)] != want {
			t.Errorf("shard %d holds %q, want one entry that begins with %q", shard, entries, want)
		}
	}
	losses := must(w.newStore().Ledger.Losses(t.Context()))
	if len(losses) != 1 || fmt.Sprint(losses[0].From, losses[0].To, losses[0].Records()) != "0 899 600" {
		t.Errorf("the losses are %+v", losses)
	}
}
