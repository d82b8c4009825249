// Command chaos breaks a running Tallymeter in every way it knows, and then
// compares all its answers with a plain model. See docs/chaos.md.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"golang.org/x/sync/errgroup"
)

type options struct {
	Seed     uint64        `default:"1" help:"Decides the faults and the data."`
	Duration time.Duration `default:"1m" help:"How long faults go on."`
	Every    time.Duration `default:"5s" help:"The mean time between faults."`
	Bin      string        `default:"bin" type:"existingdir" help:"The folder that holds consumer and backfill."`
}

// Validate is called by kong.
func (o options) Validate() error {
	if o.Every <= 0 || o.Duration < o.Every {
		return errors.New("--every must be above 0, and no more than --duration")
	}
	return nil
}

func main() {
	var o options
	kong.Parse(&o, kong.Name("chaos"), kong.Description("Checks that Tallymeter stays exact while things break."),
		kong.Exit(func(status int) { os.Exit(min(status, 2)) }))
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
	w := &world{options: o, dir: dir, model: newModel(), data: calendarOf(time.Now())}
	defer w.close()
	log.Print("starting the servers")
	if err := w.start(ctx); err != nil {
		return err
	}
	err := w.storm(ctx)
	var differences []string
	if err == nil {
		log.Print("all faults are healed; catching up")
		differences, err = w.settle(ctx)
	}
	fmt.Printf("seed %d, %s\n", o.Seed, o.Duration)
	w.faults.print("faults")
	w.effects.print("what they did")
	w.load.print("load")
	w.compared.print("compared through each consumer")
	if err != nil {
		return err
	}
	if w.faults.counts["drop replies"] > 0 && w.effects.counts["replies dropped: flushes"] == 0 {
		return errors.New("no flush lost its reply, so that fault proved nothing")
	}
	const shown = 20
	fmt.Printf("differences: %d\n", len(differences))
	for _, difference := range differences[:min(len(differences), shown)] {
		fmt.Println("  " + difference)
	}
	if len(differences) > 0 {
		all := filepath.Join(dir, "differences.txt")
		return errors.Join(fmt.Errorf("the answers differ from the model (%s)", w.auditKafka(ctx)),
			os.WriteFile(all, []byte(strings.Join(differences, "\n")+"\n"), 0o600))
	}
	return nil
}

// storm keeps up the load until the last fault has healed.
func (w *world) storm(ctx context.Context) error {
	group, running := errgroup.WithContext(ctx)
	loading, calm := context.WithCancel(running)
	for _, load := range []func(context.Context) error{w.produce, w.transact, w.growTables, w.query} {
		group.Go(func() error { return load(loading) })
	}
	for _, job := range w.jobs {
		group.Go(func() error { return w.repeatBackfill(loading, job) })
	}
	group.Go(func() error {
		defer calm()
		return w.inflict(running, schedule(w.Seed, w.Duration, w.Every))
	})
	return errors.Join(group.Wait(), ctx.Err())
}

// sleep reports whether ctx outlasted d.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err() == nil
}
