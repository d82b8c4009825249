package backfill_test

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

// logbook is a Source whose IDs are line numbers, from 0.
type logbook [][3]string

func (b logbook) Rows(_ context.Context, from int64, limit int) ([]backfill.Row, error) {
	var rows []backfill.Row
	for id := max(from, 0); id < int64(len(b)) && len(rows) < limit; id++ {
		rows = append(rows, backfill.Row{ID: id, Fields: map[string]string{"site": b[id][0], "day": b[id][1], "kwh": b[id][2]}})
	}
	return rows, nil
}

func ExampleSource() {
	ctx := context.Background()
	server, err := miniredis.Run() // stands in for your Redis
	if err != nil {
		log.Fatal(err)
	}
	defer server.Close()
	client := redis.NewClient(&redis.Options{Addr: server.Addr()})

	settings := backfill.DefaultSettings() // as the consumer has them
	loader, err := backfill.New(client, settings, backfill.DefaultConfig())
	if err != nil {
		log.Fatal(err)
	}
	job := backfill.DefaultJob()
	job.Columns.Site, job.Columns.Time, job.Columns.Value = "site", "day", "kwh"
	if err := loader.Add("logbook", job, logbook{{"S1", "2024-03-08", "15630.4"}, {"S1", "2024-03-09", "15641.9"}}); err != nil {
		log.Fatal(err)
	}
	results, err := loader.Run(ctx, backfill.RunOptions{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(results[0].Rows, "rows, up to ID", results[0].Cursor)

	finder, err := buckets.Open(ctx, client, settings.App)
	if err != nil {
		log.Fatal(err)
	}
	points, err := finder.Points(ctx, buckets.Series{Site: "S1"}, time.Time{}, time.Time{})
	if err != nil {
		log.Fatal(err)
	}
	for _, p := range points {
		fmt.Println(p.Time.Format(time.DateOnly), p.Value)
	}
	// Output:
	// 2 rows, up to ID 1
	// 2024-03-08 15630.4
	// 2024-03-09 15641.9
}
