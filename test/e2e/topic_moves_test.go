package e2e

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

const totalAndCodes = "[total,caveats.#.code]"

func continueFrom(t *testing.T, s *apptest.Stack, from string) (string, error) {
	var out strings.Builder
	err := app.Consumer{Config: s.Config()}.ContinueFrom(t.Context(), &out, from)
	return out.String(), err
}

func acknowledgeLosses(t *testing.T, s *apptest.Stack, c *apptest.Instance) {
	t.Helper()
	id := c.Get("/v1/caveats").Get(`caveats.#(code=="records_lost").id`).String()
	if err := (app.Consumer{Config: s.Config()}).Acknowledge(t.Context(), new(strings.Builder), []string{id}); err != nil {
		t.Fatal(err)
	}
}

// countTen leaves an app that has counted ten uses, with no consumer running.
func countTen(t *testing.T, settings ...string) *apptest.Stack {
	s := apptest.New(t, settings...)
	s.Send(s.Usage, 0, uses(10, 1)...)
	c := s.Start()
	awaitUsesPerKey(c, 1, 10)
	c.Stop()
	return s
}

// forgetClusters leaves the app without the cluster IDs, which the first release did not store.
func forgetClusters(t *testing.T, s *apptest.Stack) {
	if s.Redis.Client().Del(t.Context(), s.Settings["app"]+":#clusters").Val() != 1 {
		t.Fatal("no cluster ID was stored")
	}
}

// moveTo points the app at a cluster whose usage topic has one partition more, and that many records in its first.
func moveTo(t *testing.T, s *apptest.Stack, other *testenv.KafkaServer, records int) {
	s.Kafka = other
	s.Set("kafka.brokers=" + other.Brokers[0])
	other.CreateNamedTopic(t, s.Usage, apptest.Partitions+1)
	s.Send(s.Usage, 0, uses(records, 1)...)
}

func commitOffset(t *testing.T, s *apptest.Stack, offset int64) {
	t.Helper()
	client := s.Kafka.Client(t)
	partitions := kmsg.NewPtrMetadataRequest()
	partitions.Topics = []kmsg.MetadataRequestTopic{{Topic: &s.Usage}}
	topics, err := partitions.RequestWith(t.Context(), client)
	if err != nil {
		t.Fatal(err)
	}
	request := kmsg.NewPtrOffsetCommitRequest()
	request.Group = s.Config().Kafka.Group
	request.Topics = []kmsg.OffsetCommitRequestTopic{{
		Topic: s.Usage, TopicID: topics.Topics[0].TopicID, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
	}}
	reply, err := request.RequestWith(t.Context(), client)
	if err == nil {
		err = kerr.ErrorForCode(reply.Topics[0].Partitions[0].ErrorCode)
	}
	if err != nil {
		t.Fatal(err)
	}
}

func TestACopyOnAnotherClusterWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		from     string
		released bool
		want     string
	}{
		"committed":                         {"committed", false, "[16,[]]"},
		"start":                             {"start", false, "[26,[]]"},
		"end":                               {"end", false, "[11,[]]"},
		"committed, with no stored cluster": {"committed", true, "[16,[]]"},
		"start, with no stored cluster":     {"start", true, `[26,["records_lost"]]`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := countTen(t, "readings.topics=")
			if test.released {
				forgetClusters(t, s)
			}
			moveTo(t, s, testenv.OtherKafka(t), 15)
			commitOffset(t, s, 10)
			c := s.Start()
			c.AwaitLog("--continue-from")
			c.Expect(totals, `[total,caveats.#(message%"*--continue-from*")#.code]`, `[10,["lagging"]]`)
			c.Expect(status, "caught_up", "false")
			if err := (app.Consumer{Config: s.Config()}).Check(t.Context(), new(strings.Builder)); err == nil || !strings.Contains(err.Error(), "--continue-from") {
				t.Errorf("the check says %v", err)
			}

			if out, err := continueFrom(t, s, test.from); err != nil || !strings.Contains(out, s.Usage+"/0 goes on from offset") {
				t.Fatal(out, err)
			}
			s.Send(s.Usage, apptest.Partitions, uses(1, 1)...)
			c.Await(totals, totalAndCodes, test.want)
			if out, err := continueFrom(t, s, "start"); err != nil || !strings.Contains(out, "nothing was changed") {
				t.Errorf("a second command says %q, %v", out, err)
			}
		})
	}
}

func TestContinuingNeedsOffsetsThatFitTheCopy(t *testing.T) {
	t.Parallel()
	s := countTen(t, "readings.topics=")
	moveTo(t, s, testenv.OtherKafka(t), 6)
	refused := func(from, why string) {
		t.Helper()
		if out, err := continueFrom(t, s, from); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("got %q, %v; want %q", out, err, why)
		}
	}
	refused("latest", "must be committed, start or end")
	refused("committed", "has no offset")
	commitOffset(t, s, 10)
	refused("committed", "ends at 6")
}

func TestAMoveDuringAReplayIsFlagged(t *testing.T) {
	t.Parallel()
	s := countTen(t, "readings.topics=")
	ledger, field, redis := s.Settings["app"]+":{1}:#ledger", "at:"+s.Usage+"/0", s.Redis.Client()
	redis.HSet(t.Context(), ledger, field, strings.Replace(redis.HGet(t.Context(), ledger, field).Val(), " 10 ", " 4 ", 1))
	moveTo(t, s, testenv.OtherKafka(t), 10)
	if _, err := continueFrom(t, s, "end"); err != nil {
		t.Fatal(err)
	}
	s.StartAPI().Expect(totals, totalAndCodes, `[10,["records_lost"]]`)
}

func TestATopicDeletedWhileNoConsumerRanIsFlagged(t *testing.T) {
	t.Parallel()
	for name, released := range map[string]bool{"the cluster is stored": false, "the other topic shows the cluster": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := countTen(t)
			if released {
				forgetClusters(t, s)
			}
			s.Send(s.Usage, 0, uses(5, 1)...)
			s.Kafka.DeleteTopic(t, s.Usage)
			api := s.StartAPI()
			api.Expect(totals, totalAndCodes, `[10,["records_lost"]]`)

			s.Kafka.CreateNamedTopic(t, s.Usage, 1)
			s.Send(s.Usage, 0, uses(3, 1)...)
			awaitUsesPerKey(s.Start(), 1, 13)
			api.Expect(totals, totalAndCodes, `[13,["records_lost"]]`)
			api.Expect("/v1/readings", "caveats", "[]")
			acknowledgeLosses(t, s, api)
			api.Expect(totals, totalAndCodes, "[13,[]]")
		})
	}
}

func TestATopicThatWasReadToItsEndIsDeletedWithoutACaveat(t *testing.T) {
	t.Parallel()
	s := apptest.New(t, "readings.topics=")
	s.Send(s.Usage, 0, uses(10, 1)...)
	c := s.Start()
	awaitUsesPerKey(c, 1, 10)
	s.Kafka.DeleteTopic(t, s.Usage)
	c.AwaitLog("not found")
	c.Await(totals, totalAndCodes, "[10,[]]")
	c.Stop()

	s.Kafka.CreateNamedTopic(t, s.Usage, 1)
	s.Send(s.Usage, 0, uses(3, 1)...)
	s.Start().Await(totals, totalAndCodes, "[13,[]]")
}
