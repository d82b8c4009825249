package main

import (
	"fmt"
	"log"
)

// keys loads the same rows in the same order from two tables, of which one has an integer ID
// and the other a key of four columns. It compares the CPU time of all the processes.
func (b *bench) keys() {
	r := b.registers(readingSeries)
	byID := b.loadTable(r.inDayOrder, 2)
	log.Print("copying the rows")
	byKey := b.name("keyed")
	must(b.db.Exec("CREATE TABLE " + byKey + " (PRIMARY KEY (read_at, site, meter, address)) SELECT site, meter, address, read_at, kwh FROM " + byID))

	integer := b.runBackfill(backfillRun, r, byID)
	composite := b.repeat("backfill by a composite key", func() sample {
		return b.timeBackfillBy("[read_at, site, meter, address]", byKey, r.count(), func() { b.expectStored(r) })
	})
	seconds := func(s sample) float64 { return s.cpu[cpuSelf] + s.cpu[cpuRedis] + s.cpu[cpuMariaDB] }
	describe := func(s sample) string { return fmt.Sprintf("%.2f s of CPU, %s", seconds(s), perSecond(s)) }
	b.report.ratio("backfill by a key of four columns", describe(composite), "by an integer ID: "+describe(integer),
		seconds(composite)/seconds(integer), atMost(1.5, "×"))
}
