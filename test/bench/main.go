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
	Bin          string
	Release      bool
}

func parseFlags() (o options) {
	parts := []string{"usage", "evidence", "readings", "backfill", "memory", "top", "latency", "scale"}
	pflag.StringSliceVar(&o.Only, "only", parts, "The parts to run.")
	pflag.IntVar(&o.Runs, "runs", 3, "Runs of each side. Figures are medians.")
	pflag.IntVar(&o.Shrink, "shrink", 1, "Divide the data by this, to try the benchmark itself.")
	pflag.StringVar(&o.Bin, "bin", "bin", "The folder with consumer and backfill.")
	pflag.BoolVar(&o.Release, "release", false, "Only compare the speeds with those of the first release.")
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
	if o.Release {
		b.compareDrains()
		b.report.print(os.Stdout)
		return
	}
	for _, part := range []struct {
		name string
		run  func()
	}{
		{"usage", b.usage}, {"evidence", b.evidence}, {"readings", b.readings}, {"backfill", b.backfill},
		{"memory", b.memory}, {"top", b.top}, {"latency", b.latency}, {"scale", b.scale},
	} {
		if slices.Contains(o.Only, part.name) {
			part.run()
		}
	}
	b.report.slowest(b.slowestCommand())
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
