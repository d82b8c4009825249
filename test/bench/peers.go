package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"time"
)

const (
	// Each side is asked a question for this long in each run, and at least fewestAsks times.
	askFor     = 500 * time.Millisecond
	fewestAsks = 3
)

// side asks a question once, and returns how many milliseconds the answer took.
type side func() float64

// checked returns a side whose every answer is held to the model, outside its time.
func checked(name string, want figures, inFloats bool, ask func() (figures, float64)) side {
	return func() float64 {
		got, took := ask()
		expectFigures(name, got, want, inFloats)
		return took
	}
}

func (c *consumer) side(q question, path string) side {
	return checked(path, q.want, false, func() (figures, float64) { return c.ask(path, q.bySite) })
}

// takeTurns returns each side's median time. They take turns, so that a machine that speeds up
// or slows down favours none. A side's first answer in a turn warms it up, and is not timed.
func (b *bench) takeTurns(sides ...side) (medians []float64) {
	times := make([][]float64, len(sides))
	for range b.Runs {
		for i, ask := range sides {
			ask()
			for asks, began := 0, time.Now(); asks < fewestAsks || time.Since(began) < askFor; asks++ {
				times[i] = append(times[i], ask())
			}
		}
	}
	for _, took := range times {
		medians = append(medians, quantile(took, 0.5))
	}
	return medians
}

func inMillis(millis float64) string {
	if millis >= 100 {
		return fmt.Sprintf("%.0f ms", millis)
	}
	return fmt.Sprintf("%.3g ms", millis)
}

// serveReadings returns a consumer with the data at rest in Redis, and nothing else.
func (b *bench) serveReadings(data dataSet) *consumer { return b.serveBacklog(b.produceReadings(data)) }

func (b *bench) serveBacklog(l *backlog) *consumer {
	b.emptyRedis()
	c := b.startConsumer("READINGS", l.topic)
	await(c.Process, pollEvery, c.atRest(l))
	return c
}

// peers asks Tallymeter, VictoriaMetrics and ClickHouse the same questions about readings.
func (b *bench) peers() {
	r := b.registers(readingSeries)
	b.comparePeers(r.inDayOrder, 2, append([]question{r.oneYear()}, r.fleetQuestions()...))
	if london, count := b.london(); count > 0 {
		b.comparePeers(london, 7, londonQuestions(london))
	}
}

// london returns the public data set of half-hours, which is not in this repository.
func (b *bench) london() (data dataSet, count int) {
	folder := os.Getenv("TALLYMETER_TEST_DATA")
	if folder == "" {
		b.report.notes = append(b.report.notes, "London's half-hours are left out, because TALLYMETER_TEST_DATA is not set.")
		return nil, 0
	}
	return readRecords(filepath.Join(folder, "london-half-hourly.jsonl.gz"))
}

func (b *bench) comparePeers(data dataSet, decimalPlaces int, questions []question) {
	c := b.serveReadings(data)
	defer c.stop()
	victoria := b.startVictoria()
	defer victoria.Kill()
	victoria.loadReadings(data)
	clickHouse := b.startClickHouse()
	defer clickHouse.stop()
	clickHouse.loadReadings(data, decimalPlaces)
	for _, q := range questions {
		sides := []side{
			checked("VictoriaMetrics' "+q.name, q.want, true, func() (figures, float64) { return victoria.ask(q.victoria, q.victoriaLag) }),
			checked("ClickHouse's "+q.name, q.want, false, func() (figures, float64) { return clickHouse.run(q.clickHouse) }),
			c.side(q, q.readings),
		}
		if q.consumption != "" {
			sides = append(sides, c.side(q, q.consumption))
		}
		took := b.takeTurns(sides...)
		for i, route := range []string{"readings", "consumption"}[:len(took)-2] {
			ours := took[2+i]
			row := []string{
				q.name, "`/v1/" + route + "`", inMillis(ours), inMillis(took[0]), inMillis(took[1]),
				shortVerdict(ours/took[0], 1), shortVerdict(ours/took[1], 1.5),
			}
			log.Print(row)
			b.report.peers = append(b.report.peers, row)
		}
	}
	// A query that follows a pause has to look for caveats anew.
	ask, afterPause := c.side(questions[0], questions[0].readings), make([]float64, 9)
	for i := range afterPause {
		time.Sleep(300 * time.Millisecond)
		afterPause[i] = ask()
	}
	b.report.figure(questions[0].name+", after a pause of 300 ms", inMillis(quantile(afterPause, 0.5)), "", 0, goal{})
}

func shortVerdict(ratio, most float64) string {
	if ratio > most {
		return fmt.Sprintf("%.2f×, **missed**", ratio)
	}
	return fmt.Sprintf("%.2f×", ratio)
}
