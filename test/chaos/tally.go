package main

import (
	"fmt"
	"maps"
	"slices"
	"sync"
)

// tally is one section of the final report.
type tally struct {
	mu     sync.Mutex
	counts map[string]int64
}

func (t *tally) add(what string, n int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.counts == nil {
		t.counts = map[string]int64{}
	}
	t.counts[what] += n
}

func (t *tally) print(title string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fmt.Println(title + ":")
	for _, what := range slices.Sorted(maps.Keys(t.counts)) {
		fmt.Printf("%9d  %s\n", t.counts[what], what)
	}
}
