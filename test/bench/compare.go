package main

import (
	"fmt"
	"log"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// timePerBacklog keeps the whole comparison to a few minutes.
const timePerBacklog = 85 * time.Second

// compareBuilds races this build against the one in the folder Beside, or else the first release.
func (b *bench) compareBuilds() {
	other, forUsage, forReadings := b.Beside, 1.0, 1.0
	if b.Release {
		other, forUsage, forReadings = must(local.BuildRelease()), 0.95, 0.85
	}
	compareDrain := func(name string, d drain, target float64) {
		b.compareRates(name, other, target, func(bin string) sample { return b.timeDrain(bin, d) })
	}
	if slices.Contains(b.Only, "usage") {
		compareDrain(usageRun, b.produceUsage(usageEvents, zipf(usageKeys), protobufEvent).drain(), forUsage)
		compareDrain("usage backlog, JSON", b.produceUsage(usageEvents/2, zipf(usageKeys), jsonEvent).drain(), forUsage)
	}
	r := b.registers(readingSeries)
	if slices.Contains(b.Only, "backfill") && !b.Release {
		table, own := b.loadTable(r.inDayOrder, 2), b.Bin
		b.compareRates(backfillRun, other, forReadings, func(bin string) sample {
			b.Bin = bin
			defer func() { b.Bin = own }()
			return b.timeBackfill(table, r.count(), func() { b.expectStored(r) })
		})
	}
	if slices.Contains(b.Only, "readings") {
		l := b.produceReadings(r.inDayOrder)
		for _, b.keep = range []string{"latest", "all"} {
			compareDrain(readingsRun+", `keep: "+b.keep+"`", b.readingsDrain(r, l), forReadings)
		}
		if b.Release {
			b.compareFinders(other, r, l)
		}
	}
}

// compareRates runs up to Runs rounds, as time allows. A round has two pairs of
// runs, and each build goes first in one, so that neither gains from a machine
// that is speeding up or slowing down.
func (b *bench) compareRates(name, other string, target float64, run func(bin string) sample) {
	deadline := time.Now().Add(timePerBacklog)
	run(other) // warms the servers up
	var ours, theirs []sample
	for range b.Runs {
		start := time.Now()
		ours = append(ours, run(b.Bin))
		theirs = append(theirs, run(other), run(other))
		ours = append(ours, run(b.Bin))
		if time.Since(start) > time.Until(deadline) {
			break
		}
	}
	var ratios []float64
	for pair, our := range ours {
		ratios = append(ratios, our.rate()/theirs[pair].rate())
	}
	slices.Sort(ratios)
	median := (ratios[len(ratios)/2-1] + ratios[len(ratios)/2]) / 2
	b.report.ratio(name, perSecond(b.record(name, ours)),
		"the other build: "+perSecond(b.record(name+", the other build", theirs)), median, atLeast(target))
	note := fmt.Sprintf("The ratios of the pairs on the %s were %.2f.", name, ratios)
	log.Print(note)
	b.report.notes = append(b.report.notes, note)
}
