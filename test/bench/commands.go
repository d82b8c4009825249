package main

import (
	"fmt"
	"log"
	"math/rand/v2"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/schema"
)

// commands finds the command that takes Redis the most CPU time, in each of the heaviest kinds of work.
func (b *bench) commands() {
	measure := func(work string, run func()) {
		meter := startCommandMeter(b.server.Addr)
		b.redisAddr = meter.addr()
		run()
		b.redisAddr = b.server.Addr
		count, longest, command := meter.stop()
		log.Printf("the slowest command while %s was %.200q", work, command)
		millis := longest.Seconds() * 1000
		b.report.figure("Redis's CPU time for its slowest command, while "+work, inMillis(millis), fmt.Sprintf("of %d commands", count), millis, atMost(25, " ms"))
	}
	measure("draining usage with 10× the keys", func() {
		b.timeDrain(b.Bin, b.produceUsage(usageEvents, zipf(10*usageKeys), protobufEvent).drain())
	})
	measure("draining usage with services and IDs", func() {
		random := rand.New(rand.NewPCG(2, 2))
		b.extraSettings = []string{"TALLYMETER_USAGE_DEDUPE_WINDOW=1h"}
		b.timeDrain(b.Bin, b.produceUsage(usageEvents/4, zipf(usageKeys), func(key string, at time.Time) []byte {
			return must(schema.Marshal(&schema.UsageEvent{
				Key: key, Time: timestamppb.New(at), Service: fmt.Sprint("service-", random.IntN(services)), Id: fmt.Sprintf("%016x", random.Uint64()),
			}))
		}).drain())
		b.extraSettings = nil
	})
	measure("draining and querying 100,000 series", func() {
		r := b.registers(10 * readingSeries)
		c := b.serveReadings(r.inDayOrder)
		defer c.stop()
		for _, q := range r.fleetQuestions() {
			c.side(q, q.readings)()
		}
	})
	measure("backfilling", func() {
		r := b.registers(readingSeries)
		b.timeBackfill(b.loadTable(r.inDayOrder, 2), r.count(), func() { b.expectStored(r) })
	})
}
