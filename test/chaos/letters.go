package main

import (
	"context"
	"fmt"
	"os"
	"regexp"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

// place is where a record lies in Kafka.
type place struct {
	topic             string
	partition, offset int64
}

func placeOf(r *kgo.Record) place { return place{r.Topic, int64(r.Partition), r.Offset} }

var gaveUp = regexp.MustCompile(`dead letters may be missing" topic=(\S+) partition=(\d+) from=(\d+) to=(\d+)`)

// checkLetters reports each bad record that has no dead
// letter, unless a consumer has logged that it gave up on it.
func (w *world) checkLetters(ctx context.Context) error {
	number := func(text []byte) int64 {
		n, _ := strconv.ParseInt(string(text), 10, 64)
		return n
	}
	copied, excused := map[place]bool{}, map[place]bool{}
	err := w.readAll(ctx, func(r *kgo.Record) {
		headers := map[string][]byte{}
		for _, h := range r.Headers {
			headers[h.Key] = h.Value
		}
		copied[place{string(headers["tallymeter-source"]), number(headers["tallymeter-partition"]), number(headers["tallymeter-offset"])}] = true
	}, w.topics.letters)
	if err != nil {
		return err
	}
	for _, c := range w.consumers {
		text, err := os.ReadFile(w.logFile(c.name))
		if err != nil {
			return err
		}
		for _, m := range gaveUp.FindAllSubmatch(text, -1) {
			for offset := number(m[3]); offset <= number(m[4]); offset++ {
				excused[place{string(m[1]), number(m[2]), offset}] = true
			}
		}
	}
	for _, bad := range w.model.bad {
		switch {
		case copied[bad]:
			w.report.compared.add("dead letters, in Kafka", 1)
		case excused[bad]:
			w.report.effects.add("dead letters given up, and logged", 1)
		default:
			w.report.violate(w.name, "a bad record with no dead letter", fmt.Sprintf("%+v", bad))
		}
	}
	return nil
}
