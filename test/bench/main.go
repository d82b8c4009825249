// Command bench measures Tallymeter beside the alternatives, on a real Kafka,
// Redis and MariaDB that it starts itself. docs/performance.md has the method.
// It needs Linux, since it reads each process's CPU time and memory from /proc.
package main

import (
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/pflag"
)

type options struct {
	Only         []string
	Runs, Shrink int
	Bin, Beside  string
	Release      bool
}

// allParts are in the order in which they run.
var allParts = []struct {
	name string
	run  func(*bench)
}{
	{"peers", (*bench).peers},
	{"fleet", (*bench).fleet},
	{"top", (*bench).top},
	{"trickle", (*bench).trickle},
	{"usage", (*bench).usage},
	{"evidence", (*bench).evidence},
	{"readings", (*bench).readings},
	{"backfill", (*bench).backfill},
	{"keys", (*bench).keys},
	{"files", (*bench).files},
	{"memory", (*bench).memory},
	{"latency", (*bench).latency},
	{"scale", (*bench).scale},
	{"commands", (*bench).commands},
}

func parseFlags() (o options) {
	var parts []string
	for _, part := range allParts {
		parts = append(parts, part.name)
	}
	pflag.StringSliceVar(&o.Only, "only", parts, "The parts to run.")
	pflag.IntVar(&o.Runs, "runs", 3, "Runs of each side. Figures are medians.")
	pflag.IntVar(&o.Shrink, "shrink", 1, "Divide the data by this, to try the benchmark itself.")
	pflag.StringVar(&o.Bin, "bin", "bin", "The folder with consumer and backfill.")
	pflag.BoolVar(&o.Release, "release", false, "Only compare the speeds with those of the first release.")
	pflag.StringVar(&o.Beside, "beside", "", "Only compare the speeds with those of the build in this folder.")
	pflag.Parse()
	for _, name := range o.Only {
		if !slices.Contains(parts, name) {
			log.Fatalf("--only: %q is not one of %v", name, parts)
		}
	}
	var err error
	if o.Bin, err = filepath.Abs(o.Bin); err != nil {
		log.Fatal(err)
	}
	return o
}

func main() {
	log.SetFlags(log.Ltime)
	if len(os.Args) > 1 && os.Args[1] == baselineCommand {
		runBaseline(os.Args[2], os.Args[3:])
		return
	}
	o := parseFlags()
	b := &bench{options: o, keep: "all"}
	defer b.close()
	b.start()
	if o.Release || o.Beside != "" {
		b.compareBuilds()
		b.report.print(os.Stdout)
		return
	}
	for _, part := range allParts {
		if slices.Contains(o.Only, part.name) {
			part.run(b)
		}
	}
	b.report.print(os.Stdout)
}

// check ends the benchmark at an error: no figure is worth having after one.
// It panics, so that the servers are stopped on the way out.
func check(err error) {
	if err != nil {
		panic(err)
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

// expect ends the benchmark if a side's answer is wrong.
func expect[T comparable](what string, got, want T) {
	if got != want {
		panic(fmt.Sprintf("%s: got %v, want %v", what, got, want))
	}
}
