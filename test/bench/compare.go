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

// compareDrains races this build against the first release.
func (b *bench) compareDrains() {
	release := must(local.BuildRelease())
	if slices.Contains(b.Only, "usage") {
		b.compareDrain(usageRun, release, b.produceUsage(usageEvents, zipf(usageKeys), protobufEvent).drain(), 0.95)
		b.compareDrain("usage backlog, JSON", release, b.produceUsage(usageEvents/2, zipf(usageKeys), jsonEvent).drain(), 0.95)
	}
	if slices.Contains(b.Only, "readings") {
		r := b.registers(readingSeries)
		l := b.produceReadings(r.inDayOrder)
		for _, b.keep = range []string{"latest", "all"} {
			b.compareDrain(readingsRun+", `keep: "+b.keep+"`", release, b.readingsDrain(r, l), 0.85)
		}
		b.compareFinders(release, r, l)
	}
}

// compareDrain runs up to Runs rounds, as time allows. A round has two pairs of
// drains, and each build goes first in one, so that neither gains from a machine
// that is speeding up or slowing down.
func (b *bench) compareDrain(name, release string, d drain, target float64) {
	deadline := time.Now().Add(timePerBacklog)
	b.timeDrain(release, d) // warms the broker up
	var ours, theirs []sample
	for range b.Runs {
		start := time.Now()
		ours = append(ours, b.timeDrain(b.Bin, d))
		theirs = append(theirs, b.timeDrain(release, d), b.timeDrain(release, d))
		ours = append(ours, b.timeDrain(b.Bin, d))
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
	b.report.ratio("drain the "+name, perSecond(b.record(name, ours)),
		"the release: "+perSecond(b.record(name+", the release", theirs)), median, atLeast(target))
	note := fmt.Sprintf("The ratios of the pairs on the %s were %.2f.", name, ratios)
	log.Print(note)
	b.report.notes = append(b.report.notes, note)
}
