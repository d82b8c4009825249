// Command finder stands for a user's program that was built with the first release. It opens a
// Finder once, on the Redis address and the app that its arguments give. For each line of its
// input it then prints the values of the site on that line, or the error.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
)

func main() {
	ctx := context.Background()
	finder, err := buckets.Open(ctx, redis.NewClient(&redis.Options{Addr: os.Args[1]}), os.Args[2])
	if err != nil {
		log.Fatal(err)
	}
	for sites := bufio.NewScanner(os.Stdin); sites.Scan(); {
		points, err := finder.Points(ctx, buckets.Series{Site: sites.Text()}, time.Time{}, time.Time{})
		if err != nil {
			fmt.Println("error:", err)
			continue
		}
		var values []string
		for _, point := range points {
			values = append(values, point.Value.String())
		}
		fmt.Println(values)
	}
}
