package producer_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/tallymeter/tallymeter/producer"
)

func Example() {
	kafka := kfake.MustCluster(kfake.SeedTopics(4, "config-usage", "meter-readings")) // stands in for yours
	defer kafka.Close()

	p, err := producer.New(producer.Config{Brokers: kafka.ListenAddrs()})
	if err != nil {
		log.Fatal(err)
	}

	p.Count("config", "checkout.timeout", 1) // on every read
	p.Hold("config", "db.pool.size")         // read once, and kept
	p.Gauge("SYSTEM_INFO", "MAX_MEM", 3817865216)

	err = p.Reading(context.Background(), producer.Reading{
		Site: "S1", Meter: "M1", Time: time.Now(), Value: "15630.4",
	})
	if err != nil {
		log.Fatal(err)
	}

	if err := p.Close(); err != nil {
		log.Fatal(err)
	}
	fmt.Println("dropped:", p.Dropped())
	// Output: dropped: 0
}
