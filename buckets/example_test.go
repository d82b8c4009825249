package buckets_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/aggregator"
	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/change"
	"github.com/tallymeter/tallymeter/internal/embedded"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/schema"
)

// How much did each meter of a site count in January?
func ExampleFinder() {
	ctx := context.Background()
	addr, stop := redisWithReadings()
	defer stop()

	client := redis.NewClient(&redis.Options{Addr: addr})
	defer func() { _ = client.Close() }()
	finder, err := buckets.Open(ctx, client, "tallymeter")
	if err != nil {
		log.Fatal(err)
	}
	january := time.Date(2026, time.January, 1, 0, 0, 0, 0, finder.Zone())
	query := buckets.Query{Filter: buckets.Filter{Sites: []string{"S1"}}, From: january, To: january.AddDate(0, 1, 0)}
	for series, err := range finder.Aggregate(ctx, query, buckets.Aggregation{Step: "month", Agg: "delta"}) {
		if err != nil {
			log.Fatal(err)
		}
		for month, err := range series.Items {
			if err != nil {
				log.Fatal(err)
			}
			fmt.Println(series.Meter, month.Start.Month(), month.Value, "from", month.First.Value, "to", month.Last.Value)
		}
	}

	points, err := finder.Points(ctx, buckets.Series{Site: "S1", Meter: "gas"}, january, time.Time{})
	if err != nil {
		log.Fatal(err)
	}
	for _, point := range points {
		fmt.Println(point.Time.Format(time.DateOnly), point.Value)
	}
	// Output:
	// gas January 60.5 from 100 to 160.5
	// power January 212.1 from 15630.4 to 15842.5
	// 2026-01-01 100
	// 2026-02-01 160.5
}

// redisWithReadings stands in for a Redis that a consumer has been filling.
func redisWithReadings() (addr string, stop func()) {
	ctx, server := context.Background(), must(embedded.StartRedis())
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { _ = client.Close() }()
	s := store.New(client, must(layout.New("tallymeter", settings("UTC", "1d", 1, 128))), store.Retention{})
	batch, decoder := aggregator.New(s.Layout, 1<<20), must(schema.NewDecoder(schema.Rules{}))
	for _, record := range []string{
		`{"site": "S1", "meter": "gas", "time": "2026-01-01", "value": 100}`,
		`{"site": "S1", "meter": "gas", "time": "2026-02-01", "value": 160.5}`,
		`{"site": "S1", "meter": "power", "time": "2026-01-01", "value": 15630.4}`,
		`{"site": "S1", "meter": "power", "time": "2026-02-01", "value": 15842.5}`,
	} {
		batch.AddReading(&change.Source{Stream: true}, must(decoder.Reading([]byte(record), 0, now.UnixMilli())))
	}
	if err := s.Ledger.SaveSettings(ctx); err != nil {
		log.Fatal(err)
	}
	if err := s.Flush(ctx, batch.Shards(), nil); err != nil {
		log.Fatal(err)
	}
	return server.Addr(), server.Close
}
