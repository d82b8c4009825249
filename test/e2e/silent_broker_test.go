package e2e

import (
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestAFirstBrokerThatNeverAnswersDoesNotKeepAConsumerFromItsGroup(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	silent := testenv.Proxy(t, s.Kafka.Brokers[0])
	silent.Refuse(true) // it takes each connection, and closes it
	s.Set("kafka.brokers=" + silent.Addr() + "," + s.Kafka.Brokers[0])
	s.Send(s.Usage, 0, uses(10, 1)...)
	s.Start().Await(totals, "total", "10")
}
