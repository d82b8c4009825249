package main

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
	"github.com/tallymeter/tallymeter/schema"
)

const trickleRecords, trickleEvery = 80, 100 * time.Millisecond

// trickle measures what ten records a second write to Redis's append-only file.
func (b *bench) trickle() {
	release := must(local.BuildRelease())
	b.emptyRedis()
	check(b.redis.ConfigSet(ctx, "appendonly", "yes").Err())
	defer func() { check(b.redis.ConfigSet(ctx, "appendonly", "no").Err()) }()
	for _, half := range []string{"USAGE", "READINGS"} {
		theirs, _ := b.appendedBytes(release, half)
		ours, idle := b.appendedBytes(b.Bin, half)
		b.report.ratio("the append-only file at ten records a second: "+strings.ToLower(half), fmt.Sprintf("%.0f bytes each", ours),
			fmt.Sprintf("the first release: %.0f", theirs), ours/theirs, atMost(0.1, "×"))
		b.report.figure("the same in 5 idle seconds", fmt.Sprintf("%.0f bytes", idle), "", idle, atMost(0, " bytes"))
	}
}

func (b *bench) appendedBytes(bin, half string) (perRecord, whileIdle float64) {
	size := func() float64 {
		return must(strconv.ParseFloat(must(b.redis.InfoMap(ctx, "persistence").Result())["Persistence"]["aof_current_size"], 64))
	}
	b.emptyRedis()
	l := &backlog{topic: b.newTopic()}
	c := b.startConsumerFrom(bin, half, l.topic)
	defer c.stop()
	// Each record is for another key or series, which has had one before.
	sendAll := func(pause time.Duration) {
		b.produceMore(l, func(send func(key, value []byte)) {
			for i := range trickleRecords {
				if s, now := seriesOf(i), time.Now(); half == "USAGE" {
					send([]byte(usageKey(i)), protobufEvent(usageKey(i), now))
				} else {
					send([]byte(s.Site), must(schema.Marshal(&schema.MeterReading{Site: s.Site, Meter: s.Meter, Time: timestamppb.New(now), Value: "1234.5"})))
				}
				time.Sleep(pause)
			}
		})
		await(c.Process, pollEvery, c.applied(l))
		time.Sleep(time.Second)
	}
	sendAll(0)
	start := size()
	sendAll(trickleEvery)
	end := size()
	time.Sleep(5 * time.Second)
	return (end - start) / trickleRecords, size() - end
}
