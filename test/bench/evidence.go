package main

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/schema"
)

const services = 200

// evidence drains the usage backlog with services on its records, and with IDs.
func (b *bench) evidence() {
	plain, measured := b.report.find(usageRun)
	if !measured {
		plain = b.drainUsage(usageRun, b.produceUsage(usageEvents, zipf(usageKeys), protobufEvent))
	}
	race := func(name string, target goal, label func(*schema.UsageEvent), settings ...string) {
		l := b.produceUsage(usageEvents, zipf(usageKeys), func(key string, at time.Time) []byte {
			event := &schema.UsageEvent{Key: key, Time: timestamppb.New(at)}
			label(event)
			return must(schema.Marshal(event))
		})
		b.extraSettings = settings
		ours := b.drainUsage("usage backlog, "+name, l)
		b.extraSettings = nil
		b.report.ratio("drain the usage backlog with "+name, rateAndBytes(ours), "without: "+rateAndBytes(plain), ours.rate()/plain.rate(), target)
	}

	// A key's name begins with that of the service that owns it.
	race("200 services that each read their own keys", atLeast(0.7), func(e *schema.UsageEvent) { e.Service, _, _ = strings.Cut(e.Key, ".") })
	random := rand.New(rand.NewPCG(2, 2))
	race("200 services that all read any key", goal{}, func(e *schema.UsageEvent) { e.Service = "service-" + strconv.Itoa(random.IntN(services)) })
	race("an ID on each record", atLeast(0.15), func(e *schema.UsageEvent) { e.Id = fmt.Sprintf("%016x%016x", random.Uint64(), random.Uint64()) },
		"TALLYMETER_USAGE_DEDUPE_WINDOW=1h")
}

func rateAndBytes(s sample) string {
	return fmt.Sprintf("%s, %.0f MiB in Redis", perSecond(s), s.stored/(1<<20))
}
