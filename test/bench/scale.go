package main

import "fmt"

// scale repeats the main runs with ten times the keys or series. The runs of
// normal size are those of the other parts, if they have been made.
func (b *bench) scale() {
	slowdown := func(work string, large, small sample, g goal) {
		b.report.ratio(work+", time per record", perSecond(large), "at the normal size: "+perSecond(small), small.rate()/large.rate(), g)
	}
	known := func(name string, run func() sample) sample {
		if s, ok := b.report.find(name); ok {
			return s
		}
		return run()
	}

	normal := known(usageRun, func() sample {
		return b.drainUsage(usageRun, b.produceUsage(usageEvents, zipf(usageKeys), protobufEvent))
	})
	wide := b.produceUsage(usageEvents, zipf(10*usageKeys), protobufEvent)
	slowdown(fmt.Sprintf("usage with 10× the keys (%d of them drawn)", len(wide.counts)),
		b.drainUsage("usage backlog, 10× the keys", wide), normal, atMost(1.5, "×"))

	few, many := b.registers(readingSeries), b.registers(10*readingSeries)
	fewTopic := b.produceReadings(few.inDayOrder)
	normal = b.drainReadings(readingsRun, few, fewTopic)
	b.drainOnce(fewTopic)
	fewQuery := b.queryFinder("365 days through Finder, again", few)
	slowdown("readings with 10× the series", b.drainReadings("readings backlog, 10× the series", many, b.produceReadings(many.inDayOrder)), normal, atMost(1.5, "×"))
	manyQuery := b.queryFinder("365 days through Finder, 10× the series", many)
	b.report.ratio("one series' 365 days among 10× the series", manyQuery.String(), "at the normal size: "+fewQuery.String(),
		manyQuery.p50/fewQuery.p50, atMost(1.2, "×"))

	normal = known(backfillRun, func() sample { return b.runBackfill(backfillRun, few, b.loadTable(few.inDayOrder, 2)) })
	large := b.runBackfill("backfill, 10× the series", many, b.loadTable(many.inDayOrder, 2))
	slowdown("backfill with 10× the series", large, normal, atMost(1.43, "×")) // a rate within 30%
	b.report.figure("its peak memory", fmt.Sprintf("%.0f MiB", large.peakMiB), "`backfill.memory` is 512 MiB", large.peakMiB, atMost(1024, " MiB"))
}

// drainOnce leaves Redis with a backlog of readings and nothing else.
func (b *bench) drainOnce(l *backlog) {
	b.emptyRedis()
	c := b.startConsumer("READINGS", l.topic)
	await(c.Process, pollEvery, c.atRest(l))
	c.stop()
}
