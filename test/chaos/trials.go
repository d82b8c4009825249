package main

import (
	"context"
	"errors"
	"log"
	"math/rand/v2"
	"syscall"
	"time"
)

// trial is a fault that makes answers wrong, for a while or for good. It has an app to itself.
type trial struct {
	name string
	// maxWait is the consumers' batch.max_wait.
	maxWait time.Duration
	// forms take turns from round to round.
	forms [2]form
}

// form is one way to inflict a trial's fault. It judges the answers itself.
type form struct {
	name    string
	inflict func(t *trialRun, ctx context.Context) error
}

var trials = []trial{
	{"replay", replayMaxWait, [2]form{
		{"a crashed master takes applied records with it", func(t *trialRun, ctx context.Context) error { return t.watchReplay(ctx, crash) }},
		{"a deposed master takes applied records with it", func(t *trialRun, ctx context.Context) error { return t.watchReplay(ctx, depose) }},
	}},
	{"retention", usualMaxWait, [2]form{
		{"retention passes applied records, and Redis is emptied", func(t *trialRun, ctx context.Context) error { return t.dropApplied(ctx, t.expire) }},
		{"retention passes unread records", func(t *trialRun, ctx context.Context) error { return t.dropUnread(ctx, t.expire, t.whileStopped) }},
	}},
	{"compaction", usualMaxWait, [2]form{
		{"compaction removes unread records", func(t *trialRun, ctx context.Context) error { return t.dropUnread(ctx, t.compact, t.whileCutOff) }},
		{"compaction removes applied records, and Redis is emptied", func(t *trialRun, ctx context.Context) error { return t.dropApplied(ctx, t.compact) }},
	}},
	{"election", usualMaxWait, [2]form{
		{"an unclean election while consumers are stopped", func(t *trialRun, ctx context.Context) error { return t.electUnclean(ctx, t.whileStopped) }},
		{"an unclean election while consumers are cut off", func(t *trialRun, ctx context.Context) error { return t.electUnclean(ctx, t.whileCutOff) }},
	}},
	{"slot-move", usualMaxWait, [2]form{
		{"the source of a moving slot fails", func(t *trialRun, ctx context.Context) error { return t.failInSlotMove(ctx, false) }},
		{"the target of a moving slot fails", func(t *trialRun, ctx context.Context) error { return t.failInSlotMove(ctx, true) }},
	}},
}

// recordsPerStep is how many records a trial sends at a time.
const recordsPerStep = 600

// trialRun is one trial on its app.
type trialRun struct {
	*world
	dice      *rand.Rand
	generator *generator
	// topic is the one that a fault of Kafka harms. The other's answers must stay clean.
	topic string
	// first are the events that were applied before the fault.
	first []event
}

// try fills the app, inflicts a fault, and checks that its caveats can be ended.
func (w *world) try(ctx context.Context, f form) (err error) {
	g := w.generator(trialStream)
	t := &trialRun{world: w, dice: g.Rand, generator: g, topic: w.someTopic(g.Rand)}
	if t.first, err = t.sendStep(ctx); err != nil {
		return err
	}
	if err := errors.Join(w.completeBackfills(ctx), w.catchUp(ctx)); err != nil {
		return err
	}
	log.Print("fault: ", f.name)
	if err := f.inflict(t, ctx); err != nil {
		return err
	}
	w.report.faults.add(f.name, 1)
	if err := w.acknowledge(ctx, func(string) bool { return true }); err != nil {
		return err
	}
	open, err := w.openCaveats(ctx)
	for _, caveat := range open {
		w.report.violate(w.name, "a caveat outlasts its acknowledgement", caveat.Raw)
	}
	return err
}

func (t *trialRun) sendStep(ctx context.Context) ([]event, error) {
	events := t.generator.events(recordsPerStep)
	return events, t.sendDirectly(ctx, events)
}

// judgeLoss sends some more records, and then judges a fault that has lost some of the topic's.
func (t *trialRun) judgeLoss(ctx context.Context) error {
	if _, err := t.sendStep(ctx); err != nil {
		return err
	}
	wrong, err := t.judge(ctx, lossOf(t.topic))
	if err == nil && wrong == 0 {
		err = errors.New("every answer is right, so the fault lost nothing and proved nothing")
	}
	return err
}

// absence keeps the consumers from reading Kafka while a fault runs.
type absence func(ctx context.Context, fault func() error) error

func (t *trialRun) whileStopped(ctx context.Context, fault func() error) error {
	stop := func(ctx context.Context, c *consumer) error { return t.endConsumer(ctx, c, syscall.SIGTERM, 0) }
	if err := t.eachConsumer(ctx, stop); err != nil {
		return err
	}
	if err := fault(); err != nil {
		return err
	}
	return t.eachConsumer(ctx, t.startConsumer)
}

func (t *trialRun) whileCutOff(_ context.Context, fault func() error) error {
	for _, p := range t.kafkaProxies {
		p.Refuse(true)
		defer p.Refuse(false)
	}
	return fault()
}
