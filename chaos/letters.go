package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"

	"github.com/twmb/franz-go/pkg/kgo"
)

const lettersTopic = "dead-letters"

// place is where a record lies in Kafka.
type place struct {
	topic             string
	partition, offset int64
}

var gaveUp = regexp.MustCompile(`dead letters may be missing" topic=(\S+) partition=(\d+) from=(\d+) to=(\d+)`)

// missingLetters returns a difference for each bad record that has no dead
// letter, unless a consumer has logged that it gave up on it.
func (w *world) missingLetters(ctx context.Context) ([]string, error) {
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
	}, lettersTopic)
	if err != nil {
		return nil, err
	}
	for _, c := range w.consumers {
		text, err := os.ReadFile(filepath.Join(w.dir, c.name+".log"))
		if err != nil {
			return nil, err
		}
		for _, m := range gaveUp.FindAllSubmatch(text, -1) {
			for offset := number(m[3]); offset <= number(m[4]); offset++ {
				excused[place{string(m[1]), number(m[2]), offset}] = true
			}
		}
	}
	var differences []string
	for _, bad := range w.model.bad {
		switch {
		case copied[bad]:
			w.compared.add("dead letters, in Kafka", 1)
		case excused[bad]:
			w.effects.add("dead letters given up, and logged", 1)
		default:
			differences = append(differences, fmt.Sprintf("no dead letter for %+v", bad))
		}
	}
	return differences, nil
}
