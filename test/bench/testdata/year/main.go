// Command year times a Finder that reads 2025 for each series on its input, one to a line. The
// benchmark builds it with this code and with the first release. For each series it prints the
// milliseconds, the number of readings and the last value.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
)

func main() {
	ctx, from := context.Background(), time.Date(2025, 1, 1, 0, 0, 0, 0, time.UTC)
	finder, err := buckets.Open(ctx, redis.NewClient(&redis.Options{Addr: os.Args[1]}), os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	var out strings.Builder
	for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
		name, began := strings.Fields(lines.Text()), time.Now()
		points, err := finder.Points(ctx, buckets.Series{Site: name[0], Meter: name[1], Address: name[2]}, from, from.AddDate(1, 0, 0))
		took := time.Since(began)
		if err != nil {
			log.Fatal(err)
		}
		fmt.Fprintln(&out, took.Seconds()*1000, len(points), points[len(points)-1].Value)
	}
	fmt.Print(out.String())
}
