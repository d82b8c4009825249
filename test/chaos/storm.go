package main

import (
	"context"
	"errors"
	"log"

	"golang.org/x/sync/errgroup"
)

// storm inflicts faults that must lose nothing. Afterwards every answer must be
// right, and none may carry a caveat.
func (w *world) storm(ctx context.Context, faults []fault) error {
	loads := []func(context.Context) error{w.produce, w.transact, w.growTables, w.query}
	for _, j := range w.jobs {
		loads = append(loads, func(ctx context.Context) error { return w.repeatBackfill(ctx, j) })
	}
	if err := underLoad(ctx, func(ctx context.Context) error { return w.inflict(ctx, faults) }, loads...); err != nil {
		return err
	}
	if w.report.faults.counts["drop replies"] > 0 && w.report.effects.counts["replies dropped: flushes"] == 0 {
		return errors.New("no flush lost its reply, so that fault proved nothing")
	}
	log.Print("all faults are healed; catching up")
	if err := w.recoverFromRollback(ctx); err != nil {
		return err
	}
	// The bad records were sent on purpose. Their number is compared all the same.
	if err := w.acknowledge(ctx, func(code string) bool { return code == "records_rejected" }); err != nil {
		return err
	}
	if _, err := w.judge(ctx, harm{}); err != nil {
		return err
	}
	if len(w.report.violations) > 0 {
		log.Print(w.auditKafka(ctx))
	}
	w.report.load.add("records sent again with the same ID", w.model.sums[fact{kind: duplicates}])
	return errors.Join(w.checkLetters(ctx), w.judgeSealed(ctx))
}

// underLoad keeps up the loads until faults returns.
func underLoad(ctx context.Context, faults func(context.Context) error, loads ...func(context.Context) error) error {
	group, running := errgroup.WithContext(ctx)
	loading, calm := context.WithCancel(running)
	for _, load := range loads {
		group.Go(func() error { return load(loading) })
	}
	group.Go(func() error {
		defer calm()
		return faults(running)
	})
	return errors.Join(group.Wait(), ctx.Err())
}
