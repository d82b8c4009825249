package api_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"testing"

	"github.com/tallymeter/tallymeter/internal/conn/kafka"
	"github.com/tallymeter/tallymeter/internal/progress"
)

func TestAFailureNamesTheServerThatIsDown(t *testing.T) {
	s := newSite(t)
	s.RedisServers, s.KafkaServers = []string{"cache:6379"}, []string{"one:9092", "two:9092"}
	cause := errors.New("a fault of neither server")
	s.status = func(context.Context) (progress.Status, error) { return progress.Status{}, cause }
	s.want(s.get("/v1/status"), 503, `"message":"a fault of neither server"`)

	cause = fmt.Errorf("partition uses/0: %w", &kafka.RequestError{Request: "Metadata", Err: io.EOF})
	s.want(s.get("/v1/status"), 503, `"message":"Kafka at one:9092, two:9092 cannot answer: `)

	// With both down, each is named by the routes that it stops.
	s.redis.Stop()
	s.want(s.get("/v1/status"), 503, `"message":"Kafka at one:9092, two:9092 cannot answer: `)
	s.want(s.get("/v1/rejects"), 503, `"message":"Redis at cache:6379 cannot answer: `)
}
