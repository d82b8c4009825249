package main

import (
	"errors"
	"fmt"
	"log"
	"os"
	"strings"
	"sync"
)

// report is what a run prints at its end.
type report struct {
	faults, effects, load, compared, answers tally

	// violations has a line for each broken promise, and broken counts them by app and kind.
	violations []string
	broken     tally
	mu         sync.Mutex // guards violations
}

// violate notes a broken promise. The run goes on, and fails at its end.
func (r *report) violate(app, what, detail string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	kind := app + ": " + what
	if r.broken.add(kind, 1); r.broken.counts[kind] == 1 {
		log.Printf("%s: %.1000s", kind, detail)
	}
	r.violations = append(r.violations, kind+": "+detail)
}

// finish prints the report. If there are violations, it writes them all to a file, and fails.
func (r *report) finish(path string) error {
	r.faults.print("faults")
	r.effects.print("what they did")
	r.load.print("load")
	r.compared.print("compared")
	r.answers.print("answers")
	if len(r.violations) == 0 {
		fmt.Println("violations: 0")
		return nil
	}
	r.broken.print("violations")
	return errors.Join(fmt.Errorf("%d violations, which %s lists", len(r.violations), path),
		os.WriteFile(path, []byte(strings.Join(r.violations, "\n")+"\n"), 0o600))
}
