package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// takeConsumer returns a consumer that no other fault holds. Unlock it.
func (w *world) takeConsumer(dice *rand.Rand) *consumer {
	c := w.consumers[dice.IntN(len(w.consumers))]
	c.Lock()
	return c
}

func (w *world) killConsumer(ctx context.Context, dice *rand.Rand) error {
	return w.replaceConsumer(ctx, dice, syscall.SIGKILL, -1)
}

func (w *world) stopConsumer(ctx context.Context, dice *rand.Rand) error {
	return w.replaceConsumer(ctx, dice, syscall.SIGTERM, 0)
}

func (w *world) replaceConsumer(ctx context.Context, dice *rand.Rand, sig syscall.Signal, want int) error {
	c := w.takeConsumer(dice)
	defer c.Unlock()
	if err := w.endConsumer(ctx, c, sig, want); err != nil {
		return err
	}
	sleep(ctx, between(dice, 0, 2*sessionTimeout))
	return w.startConsumer(ctx, c)
}

// endConsumer sends a signal, and checks the exit status.
func (w *world) endConsumer(ctx context.Context, c *consumer, sig syscall.Signal, want int) error {
	if err := w.countRewinds(ctx, c); err != nil {
		return err
	}
	if err := c.process.Signal(sig); err != nil {
		return err
	}
	select {
	case <-c.process.Done():
	case <-time.After(time.Minute):
		return fmt.Errorf("%s has not ended after a minute", c.name)
	}
	if status := c.process.Wait(); status != want {
		return fmt.Errorf("%s exited with status %d", c.name, status)
	}
	return nil
}

// pauseConsumer outlasts the session, so the consumer wakes with a batch for
// partitions that others have taken.
func (w *world) pauseConsumer(ctx context.Context, dice *rand.Rand) error {
	c := w.takeConsumer(dice)
	defer c.Unlock()
	if err := c.process.Signal(syscall.SIGSTOP); err != nil {
		return errors.Join(c.ended(), err)
	}
	sleep(ctx, sessionTimeout+between(dice, 2*time.Second, 4*time.Second))
	return errors.Join(c.process.Signal(syscall.SIGCONT), c.ended())
}

// killBackfill kills a run of each job. It tries again if the run ends first.
func (w *world) killBackfill(ctx context.Context, dice *rand.Rand) error {
	for _, j := range w.jobs {
		if err := local.Await(ctx, func(context.Context) error {
			run, head := j.run.Load(), between(dice, 0, time.Second)
			if run != nil && run.Signal(syscall.Signal(0)) == nil && sleep(ctx, head) &&
				run.Signal(syscall.SIGKILL) == nil && run.Wait() == -1 {
				return nil
			}
			return fmt.Errorf("no run of the %s job lasted long enough", j.name)
		}); err != nil {
			return err
		}
		w.report.effects.add("backfill runs killed", 1)
	}
	return nil
}
