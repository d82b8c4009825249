package store_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

var farFuture = time.Now().AddDate(10, 0, 0)

// dumpRedis returns the command that would make each of a server's keys.
func dumpRedis(t *testing.T, server *redis.Client) map[string][]any {
	ctx, commands := t.Context(), map[string][]any{}
	for _, key := range server.Keys(ctx, "*").Val() {
		var words []string
		switch kind := server.Type(ctx, key).Val(); kind {
		case "string":
			words = []string{"SET", key, server.Get(ctx, key).Val()}
		case "list":
			words = append([]string{"RPUSH", key}, server.LRange(ctx, key, 0, -1).Val()...)
		case "hash":
			words = []string{"HSET", key}
			for field, value := range server.HGetAll(ctx, key).Val() {
				words = append(words, field, value)
			}
		case "zset":
			words = []string{"ZADD", key}
			for _, z := range server.ZRangeWithScores(ctx, key, 0, -1).Val() {
				words = append(words, fmt.Sprintf("%.0f", z.Score), z.Member.(string))
			}
		default:
			t.Fatalf("cannot dump the key %q, whose type is %q", key, kind)
		}
		for _, word := range words {
			commands[key] = append(commands[key], word)
		}
	}
	return commands
}

func expectNowhere(t *testing.T, server *redis.Client, names ...string) {
	t.Helper()
	for _, command := range dumpRedis(t, server) {
		if text := fmt.Sprintf("%q", command); slices.ContainsFunc(names, func(name string) bool { return strings.Contains(text, name) }) {
			t.Fatalf("one of %q is still in %s", names, text)
		}
	}
}

// nodeOf returns a plain client of a cluster's only node.
func nodeOf(t *testing.T, cluster *testenv.ClusterServers) *redis.Client {
	node := redis.NewClient(&redis.Options{Addr: cluster.Addrs[0]})
	t.Cleanup(func() { _ = node.Close() })
	return node
}

func listSeries(r *rig) (names []string) {
	r.must(r.Readings.Find(r.Context(), readings.Filter{}, readings.BySite, "", func(name string) bool {
		names = append(names, name)
		return true
	}))
	return names
}

// announce plans an erase, and does what a consumer does on reading it from the topic.
func (r *rig) announce(sites readings.Condition, until int64) store.ErasePlan {
	r.Helper()
	plan, err := r.PlanErases(r.Context(), readings.Filter{readings.BySite: sites}, until)
	r.must(err)
	r.Erases.Learn(plan.Erases...)
	r.must(r.Erases.Save(r.Context()))
	return plan
}

func site(name string) readings.Condition { return readings.Condition{OneOf: []string{name}} }

func TestAnEraseCutsADenseBucketAtItsMillisecond(t *testing.T) {
	r := newSealRig(t, true)
	var points []point
	for i := range int64(40_000) { // several blocks
		points = append(points, point{time: bucketStart + 1000*i, value: 1 + i})
	}
	r.flush(true, true, points...)
	r.must(r.seal())
	r.flush(false, false, point{time: bucketStart + 1, value: 7}) // waits in the second list
	for _, last := range []int{30_000, len(points) - 1} {
		plan := r.announce(site("s"), points[last].time)
		if want := min(1, len(points)-1-last); plan.Series != 1 || plan.Later != want {
			t.Errorf("%d series match and %d stay, want 1 and %d", plan.Series, plan.Later, want)
		}
		r.must(r.ApplyErases(t.Context()))
		r.expect(bucketStart, bucketStart+day, points[last+1:]...)
	}
	expectNowhere(t, r.Client.(*redis.Client), `s\x00`)
}

func TestAnswersSayThatAnEraseIsPending(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	r.write(reading("Jansen", 1), reading("Smit", 1))
	r.announce(site("Jansen"), time.Now().UnixMilli())
	consumer := r.Store
	r.Store = store.New(r.Client, r.Layout, store.Retention{}) // a reader that knows of no erase topic
	r.expectCaveats(9, 0, caveat.Lagging)
	r.must(consumer.ApplyErases(t.Context()))
	r.expectCaveats(9, 0)
}

func TestAPrefixErasesNamesThatNoSearchFinds(t *testing.T) {
	server := testenv.Redis(t).Client()
	r := newRig(t, server)
	r.write(reading("Family-1", 1), reading("Other", 1), fmt.Sprintf(`{"site":"Family-2","time":%q,"erase":true}`, daysAgo(1)))
	batch := change.NewBatch(r.Layout, 1<<20)
	meterRecord{customer: 3, time: bucketStart, rejected: true}.addTo(batch, &change.Source{})
	r.must(r.Flush(t.Context(), batch.Shards(), nil))

	r.announce(readings.Condition{Prefix: "Family-"}, time.Now().UnixMilli())
	r.must(r.ApplyErases(t.Context()))
	expectNowhere(t, server, "Family", "Elm")
	if got := listSeries(r); !slices.Equal(got, []string{"Other\x00\x00"}) {
		t.Errorf("the series are %q", got)
	}
}

func TestABackfillWritesNoReadingUntilTheErasesAreInRedis(t *testing.T) {
	r := newRig(t, testenv.Redis(t).Client())
	backfill := store.New(r.Client, r.Layout, store.Retention{})
	backfill.Erases.Required = true
	batch := change.NewBatch(r.Layout, 1<<20)
	meterRecord{time: bucketStart}.addTo(batch, &change.Source{})
	for _, err := range []error{backfill.Erases.Ready(t.Context()), backfill.Flush(t.Context(), batch.Shards(), nil)} {
		if !errors.Is(err, erases.ErrMissing) || listSeries(r) != nil {
			t.Fatalf("got %v and the series %q", err, listSeries(r))
		}
	}
	r.must(r.Erases.Save(t.Context()))
	r.must(errors.Join(backfill.Erases.Ready(t.Context()), backfill.Flush(t.Context(), batch.Shards(), nil)))
	if len(listSeries(r)) != 1 {
		t.Error("the reading was not written")
	}
}

func TestAnEraseTakesTheNameOutOfTheNoteOfALostKey(t *testing.T) {
	t.Parallel()
	cluster := testenv.RedisCluster(t, 1, 0)
	r, node := newRig(t, cluster.Client()), nodeOf(t, cluster)
	r.write(reading("Jansen", 1), reading("Jansen", 9))
	r.del(node.Keys(t.Context(), "*#r:Jansen*").Val()[0])
	r.must(r.audit())
	r.announce(site("Jansen"), time.Now().UnixMilli())
	r.must(r.ApplyErases(t.Context()))
	expectNowhere(t, node, "Jansen")
	r.expectCaveats(9, 0, caveat.RecordsLost) // other keys may have been lost with it
}
