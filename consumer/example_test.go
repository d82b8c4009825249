package consumer_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tallymeter/tallymeter/consumer"
)

// A program runs the consumer, posts a use to it, and asks for the count.
func ExampleServe() {
	// These two stand in for your Kafka and your Redis.
	kafka := kfake.MustCluster(kfake.NumBrokers(1), kfake.SeedTopics(1, "config-usage", "meter-readings"))
	defer kafka.Close()
	redis := must(miniredis.Run())
	defer redis.Close()

	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	ctx, stop := context.WithCancel(context.Background())
	stopped := make(chan struct{})
	go func() {
		defer close(stopped)
		err := consumer.Serve(ctx, consumer.Config{
			Settings: map[string]string{"kafka.brokers": kafka.ListenAddrs()[0], "redis.addrs": redis.Addr(), "redis.shards": "4"},
			Listener: listener,
			Logger:   slog.New(slog.DiscardHandler),
		})
		if err != nil {
			log.Fatal(err)
		}
	}()

	api := "http://" + listener.Addr().String() + "/v1/"
	fmt.Print(read(http.Post(api+"usage", "application/json", strings.NewReader(`{"key": "checkout.timeout", "count": 3}`))))
	for !strings.Contains(read(http.Get(api+"status")), `"caught_up":true`) {
		time.Sleep(50 * time.Millisecond)
	}
	fmt.Print(strings.TrimPrefix(read(http.Get(api+"usage/config/totals?format=csv")), "\uFEFF"))

	stop()
	<-stopped
	// Output:
	// {"accepted":1}
	// key,count
	// checkout.timeout,3
}

func read(reply *http.Response, err error) string {
	body := must(reply, err).Body
	defer func() { _ = body.Close() }()
	return string(must(io.ReadAll(body)))
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}
