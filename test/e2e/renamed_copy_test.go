package e2e

import (
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestACopyWithANewNameOnAnotherClusterWaitsForTheOperator(t *testing.T) {
	t.Parallel()
	s := countTen(t, "readings.topics=")
	s.Usage = "source." + s.Usage
	s.Set("usage.topics=" + s.Usage)
	moveTo(t, s, testenv.OtherKafka(t), 10)
	c := s.Start()
	c.AwaitLog("may be a copy")
	c.Expect(totals, totalAndCodes, `[10,["lagging"]]`)
	if out, err := continueFrom(t, s, "committed"); err == nil || !strings.Contains(err.Error(), "has no offset") {
		t.Fatalf("continuing without offsets gave %q, %v", out, err)
	}
	_, err := continueFrom(t, s, "end")
	noError(t, err)
	s.Send(s.Usage, 0, uses(1, 1)...)
	c.Await(totals, totalAndCodes, "[11,[]]")
	c.Stop()

	// Once the move is over, a new topic is read at once.
	added := s.Usage + "-added"
	s.Kafka.CreateNamedTopic(t, added, 1)
	s.Send(added, 0, uses(2, 1)...)
	s.Set("usage.topics=" + s.Usage + "," + added)
	s.Start().Await(totals, totalAndCodes, "[13,[]]")
}
