// Command chaos breaks a running Tallymeter in every way it knows, and then
// checks that each answer equals a plain model's or carries a caveat. See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/pflag"
)

type options struct {
	Seed            uint64
	Duration, Every time.Duration
	Rounds          int
	Only            []string
	Bin             string
}

func parseFlags() (o options, err error) {
	pflag.Uint64Var(&o.Seed, "seed", 1, "Decides the faults and the data. An odd seed's storm has an upgrade, and an even one's keeps all readings.")
	pflag.DurationVar(&o.Duration, "duration", 75*time.Second, "How long the storm of faults that must lose nothing goes on. 0 leaves it out.")
	pflag.DurationVar(&o.Every, "every", 5*time.Second, "The mean time between the storm's faults.")
	pflag.IntVar(&o.Rounds, "rounds", 1, "How often each trial is run after the storm. Two rounds cover both forms of each.")
	pflag.StringSliceVar(&o.Only, "only", nil, "Run only the trials with these names.")
	pflag.StringVar(&o.Bin, "bin", "bin", "The folder that holds consumer and backfill.")
	pflag.Parse()
	o.Bin, err = filepath.Abs(o.Bin)
	return o, errors.Join(err, o.validate())
}

func (o options) validate() error {
	if _, err := os.Stat(o.Bin); err != nil {
		return fmt.Errorf("--bin: %w", err)
	}
	if o.Every <= 0 || o.Duration != 0 && o.Duration < o.Every {
		return errors.New("--every must be above 0, and no more than --duration")
	}
	if o.Duration == 0 && o.Rounds < 1 {
		return errors.New("there is nothing to run: --duration or --rounds must be above 0")
	}
	var names []string
	for _, t := range trials {
		names = append(names, t.name)
	}
	for _, name := range o.Only {
		if !slices.Contains(names, name) {
			return fmt.Errorf("--only: %q is not one of %s", name, strings.Join(names, ", "))
		}
	}
	return nil
}

func main() {
	o, err := parseFlags()
	if err != nil {
		fmt.Fprintln(os.Stderr, "chaos:", err)
		os.Exit(2)
	}
	log.SetFlags(log.Ltime)
	dir, err := os.MkdirTemp("", "tallymeter-chaos-")
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = run(ctx, o, dir)
	stop()
	if err != nil {
		log.Fatalf("FAILED with seed %d: %v\nThe logs are in %s", o.Seed, err, dir)
	}
	_ = os.RemoveAll(dir)
}

func run(ctx context.Context, o options, dir string) error {
	log.Print("starting the servers")
	s, r := &servers{}, &report{}
	defer func() { s.closers.close() }()
	if err := s.start(); err != nil {
		return err
	}
	// Each part has a new app, so that no caveat of one can excuse an answer of another.
	onNewApp := func(app setup, part func(*world, context.Context) error) error {
		w := &world{servers: s, setup: app, report: r, bin: o.Bin, dir: filepath.Join(dir, app.name)}
		defer func() { w.closers.close() }()
		log.Printf("starting %s in format %d, with readings.keep: %s", app.name, app.firstFormat(), app.keep())
		err := w.start(ctx)
		if err == nil {
			err = part(w, ctx)
		}
		if err == nil {
			err = w.eachConsumer(ctx, w.countRewinds)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", app.name, err)
		}
		return nil
	}
	err := runParts(o, onNewApp)
	fmt.Printf("seed %d, a storm of %s, rounds of trials: %d\n", o.Seed, o.Duration, o.Rounds)
	return errors.Join(err, r.finish(filepath.Join(dir, "violations.txt")))
}

// runParts runs the storm, and then the trials.
func runParts(o options, onNewApp func(setup, func(*world, context.Context) error) error) error {
	if o.Duration > 0 {
		app := setup{name: "storm", seed: o.Seed, firstRows: 2000, badShare: 3, maxWait: usualMaxWait}
		app.upgrades, app.keepsAll = o.Seed%2 == 1, o.Seed%2 == 0
		if err := onNewApp(app, func(w *world, ctx context.Context) error {
			return w.storm(ctx, schedule(o.Seed, o.Duration, o.Every, app.upgrades))
		}); err != nil {
			return err
		}
	}
	for round := range uint64(max(o.Rounds, 0)) {
		for i, t := range trials {
			if len(o.Only) > 0 && !slices.Contains(o.Only, t.name) {
				continue
			}
			app := setup{name: fmt.Sprint(t.name, "-", round+1), seed: o.Seed<<32 + round<<8 + uint64(i), firstRows: 200, maxWait: t.maxWait}
			app.keepsAll = (o.Seed/2+round+uint64(i))%2 == 0
			form := t.forms[(o.Seed+round)%uint64(len(t.forms))]
			if err := onNewApp(app, func(w *world, ctx context.Context) error { return w.try(ctx, form) }); err != nil {
				return err
			}
		}
	}
	return nil
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
