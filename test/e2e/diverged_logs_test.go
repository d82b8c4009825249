package e2e

import (
	"regexp"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// appsOn returns apps that read the same usage topic, and no readings.
func appsOn(t *testing.T, k *testenv.KafkaServer, topic string, n int) (apps []*apptest.Stack) {
	for range n {
		s := apptest.NewOn(t, k)
		s.Redis, s.Usage = testenv.Redis(t), topic
		s.Set("redis.addrs="+s.Redis.Addr, "usage.topics="+topic, "readings.topics=", "kafka.session_timeout=6s")
		apps = append(apps, s)
	}
	return apps
}

// countAndStop runs a consumer until the app has that many uses.
func countAndStop(s *apptest.Stack, total int) {
	c := s.Start()
	awaitUsesPerKey(c, 1, total)
	c.Stop()
}

// forgetEpochs leaves the app's positions without their histories, as the first release stores them.
func forgetEpochs(t *testing.T, s *apptest.Stack) {
	redis := s.Redis.Client()
	for _, ledger := range redis.Keys(t.Context(), "*#ledger").Val() {
		if redis.HDel(t.Context(), ledger, "at:epochs:"+s.Usage+"/0").Val() != 1 {
			t.Fatal(ledger, "has no history")
		}
	}
}

// editLedgers replaces a pattern in one field of every shard's ledger.
func editLedgers(t *testing.T, s *apptest.Stack, field, pattern, replacement string) {
	redis := s.Redis.Client()
	for _, ledger := range redis.Keys(t.Context(), "*#ledger").Val() {
		old := redis.HGet(t.Context(), ledger, field).Val()
		edited := regexp.MustCompile(pattern).ReplaceAllString(old, replacement)
		if edited == old {
			t.Fatalf("%s holds %q in %s", ledger, old, field)
		}
		redis.HSet(t.Context(), ledger, field, edited)
	}
}

// Restoring a broker takes minutes, so these two tests change what Redis remembers of the log.
func TestOtherRecordsAtTheSameEpochAndOffsetsAreRead(t *testing.T) {
	t.Parallel()
	s := countTen(t)
	editLedgers(t, s, "at:epochs:"+s.Usage+"/0", `:\d{13}$`, ":1")
	countAndStop(s, 20)
	s.Send(s.Usage, 0, uses(1, 1)...)
	s.Start().Await(totals, totalAndCodes, `[21,["records_lost"]]`)
}

func TestALeaderFromBeforeThePositionStopsItsPartition(t *testing.T) {
	t.Parallel()
	s := countTen(t)
	editLedgers(t, s, "at:"+s.Usage+"/0", ` \d+ 10 `, " 7 12 ")
	s.Send(s.Usage, 0, uses(5, 1)...)
	c := s.Start()
	c.Await(totals, totalAndCodes, `[10,["lagging","records_lost"]]`)
	_, err := continueFrom(t, s, "committed")
	noError(t, err)
	c.Await(totals, totalAndCodes, `[15,["records_lost"]]`)
	acknowledgeLosses(t, s, c)
	c.Expect(totals, totalAndCodes, "[15,[]]")
}

func TestALeaderThatReturnsUncleanlyCountsEachRecordOnce(t *testing.T) {
	testenv.RequireLong(t)
	// The third broker holds no records, and keeps the groups alive.
	k := testenv.PrivateKafkaCluster(t, 3, map[string]string{"broker.session.timeout.ms": "9000"})
	topic, first, second := testenv.Name(t), k.Cluster.Brokers[0], k.Cluster.Brokers[1]
	noError(t, k.Cluster.Topics().CreateOn(topic, [][]int32{{0, 1}}))
	apps := appsOn(t, k, topic, 3)
	running, stopped, released := apps[0], apps[1], apps[2]
	handOver := func(from, to *local.Kafka) {
		from.Stop()
		noError(t, to.Start())
		noError(t, k.Cluster.Topics().ElectUnclean(topic, 0))
	}

	second.Stop()
	running.Send(topic, 0, uses(49, 1)...)
	c := running.Start()
	awaitUsesPerKey(c, 1, 49)

	handOver(first, second)
	running.Send(topic, 0, uses(50, 1)...)
	awaitUsesPerKey(c, 1, 99)
	countAndStop(stopped, 50)
	countAndStop(released, 50)
	forgetEpochs(t, released)

	handOver(second, first)
	running.Send(topic, 0, uses(1, 1)...)
	c.Await(totals, totalAndCodes, `[100,["records_lost"]]`)
	stopped.Start().Await(totals, totalAndCodes, `[100,["records_lost"]]`)
	released.Start().Await(totals, totalAndCodes, `[51,["records_lost"]]`)
}

func TestRecordsAfterARestoredKafkaDiskAllCount(t *testing.T) {
	testenv.RequireLong(t)
	k := testenv.PrivateKafka(t, local.KafkaConfig{})
	topic := k.CreateTopic(t, 1)
	apps := appsOn(t, k, topic, 3)
	running, stopped, released := apps[0], apps[1], apps[2]
	countAll := func(total int) {
		running.Send(topic, 0, uses(100, 1)...)
		for _, s := range apps {
			countAndStop(s, total)
		}
	}
	restart := func() {
		k.Local.Stop()
		noError(t, k.Local.Start())
	}

	countAll(100)
	k.Local.Stop()
	restore, err := k.Local.Backup()
	noError(t, err)
	noError(t, k.Local.Start())
	restart()
	countAll(200)
	forgetEpochs(t, released)

	k.Local.Stop()
	noError(t, restore())
	noError(t, k.Local.Start())
	c, old := running.Start(), released.Start()
	old.Await(totals, totalAndCodes, `[200,["lagging","records_lost"]]`)
	_, err = continueFrom(t, released, "committed")
	noError(t, err)
	acknowledgeLosses(t, released, old)

	// The new records take the very epoch and offsets of those that were lost.
	restart()
	running.Send(topic, 0, uses(300, 1)...)
	old.Await(totals, totalAndCodes, "[500,[]]")
	for _, c := range []*apptest.Instance{c, stopped.Start()} {
		c.Await(totals, totalAndCodes, `[500,["records_lost"]]`)
	}
}
