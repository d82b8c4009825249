package buckets_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/alicebob/miniredis/v2"
	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/buckets"
)

// How much did each meter of a site count in January?
func ExampleFinder() {
	ctx := context.Background()
	server, err := miniredis.Run() // stands in for your Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { _ = client.Close() }()
	if err := loadReadings(ctx, client); err != nil {
		log.Fatal(err)
	}

	finder, err := buckets.Open(ctx, client, "tallymeter")
	if err != nil {
		log.Fatal(err)
	}
	january := time.Date(2026, time.January, 1, 0, 0, 0, 0, finder.Zone())
	query := buckets.Query{Filter: buckets.Filter{Sites: []string{"S1"}}, From: january, To: january.AddDate(0, 1, 0)}
	byMonth := buckets.Aggregation{Step: "month", Agg: "delta"}
	caveats, err := finder.Caveats(ctx, query, byMonth)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(len(caveats), "caveats")
	for series, err := range finder.Aggregate(ctx, query, byMonth) {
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
	// 0 caveats
	// gas January 60.5 from 100 to 160.5
	// power January 212.1 from 15630.4 to 15842.5
	// 2026-01-01 100
	// 2026-02-01 160.5
}

// What is to be billed for January?
func ExampleFinder_Consumption() {
	ctx := context.Background()
	server, err := miniredis.Run() // stands in for your Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})
	defer func() { _ = client.Close() }()
	if err := loadReadings(ctx, client); err != nil {
		log.Fatal(err)
	}

	finder, err := buckets.Open(ctx, client, "tallymeter")
	if err != nil {
		log.Fatal(err)
	}
	meters, err := buckets.NewMeters(map[string]buckets.MeterType{
		"gas":   {Meters: []string{"gas"}, Kind: "register", Every: "1mo", Unit: "m3"},
		"power": {Meters: []string{"power"}, Kind: "register", Every: "1mo", Unit: "kWh"},
	}, buckets.Catalog{})
	if err != nil {
		log.Fatal(err)
	}
	january := time.Date(2026, time.January, 1, 0, 0, 0, 0, finder.Zone())
	query := buckets.Query{From: january, To: january.AddDate(0, 1, 0)}
	for row, err := range finder.Consumption(ctx, query, buckets.ConsumptionRequest{Meters: meters}) {
		if err != nil {
			log.Fatal(err)
		}
		fmt.Println(row.Site, row.Meter, row.Value, row.Unit, row.Status)
	}
	// Output:
	// S1 gas 60.5 m3 complete
	// S1 power 212.1 kWh complete
}

// loadReadings does the work of a consumer that has been filling Redis.
func loadReadings(ctx context.Context, client *redis.Client) error {
	loader, err := backfill.New(client, backfill.DefaultSettings(), backfill.DefaultConfig())
	if err != nil {
		return err
	}
	job := backfill.DefaultJob()
	job.Columns.Site, job.Columns.Meter, job.Columns.Time, job.Columns.Value = "site", "meter", "time", "value"
	err = loader.Add("example", job, exampleRows{
		{"site": "S1", "meter": "gas", "time": "2026-01-01", "value": "100"},
		{"site": "S1", "meter": "gas", "time": "2026-02-01", "value": "160.5"},
		{"site": "S1", "meter": "power", "time": "2026-01-01", "value": "15630.4"},
		{"site": "S1", "meter": "power", "time": "2026-02-01", "value": "15842.5"},
	})
	if err == nil {
		_, err = loader.Run(ctx, backfill.RunOptions{})
	}
	return err
}

type exampleRows []map[string]string

func (e exampleRows) Rows(_ context.Context, from int64, limit int) (rows []backfill.Row, _ error) {
	for id := max(from, 0); id < int64(len(e)) && len(rows) < limit; id++ {
		rows = append(rows, backfill.Row{ID: id, Fields: e[id]})
	}
	return rows, nil
}
