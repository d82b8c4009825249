package main

import (
	"fmt"
	"log"
	"slices"
)

// compareDrains races this build against the one in the folder Against.
func (b *bench) compareDrains() {
	b.compareDrain(usageRun, b.produceUsage(usageEvents, zipf(usageKeys), protobufEvent).drain())
	b.compareDrain("usage backlog, JSON", b.produceUsage(usageEvents/2, zipf(usageKeys), jsonEvent).drain())
	r := b.registers(readingSeries)
	b.compareDrain(readingsRun, b.readingsDrain(r, b.produceReadings(r)))
}

// compareDrain runs twice Runs pairs of drains. Each build goes first in half of
// them, so that neither gains from a machine that is speeding up or slowing down.
func (b *bench) compareDrain(name string, d drain) {
	b.timeDrain(b.Against, d) // warms the broker up
	var ours, theirs []sample
	var ratios []float64
	for pair := range 2 * b.Runs {
		var our, their sample
		if pair%2 == 0 {
			our, their = b.timeDrain(b.Bin, d), b.timeDrain(b.Against, d)
		} else {
			their, our = b.timeDrain(b.Against, d), b.timeDrain(b.Bin, d)
		}
		log.Printf("%s: %s against %s", name, perSecond(our), perSecond(their))
		ours, theirs, ratios = append(ours, our), append(theirs, their), append(ratios, our.rate()/their.rate())
	}
	slices.Sort(ratios)
	median := (ratios[b.Runs-1] + ratios[b.Runs]) / 2
	b.report.ratio("drain the "+name, perSecond(b.record(name, ours)),
		"the other build: "+perSecond(b.record(name+", the other build", theirs)), median, atLeast(0.9))
	b.report.notes = append(b.report.notes, fmt.Sprintf("The ratios of the pairs on the %s were %.2f.", name, ratios))
}
