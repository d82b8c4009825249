package main

import (
	"bytes"
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// upgradeAttempts is how often consumer --upgrade may fail because of the storm's other faults.
const upgradeAttempts = 60

// upgrade kills consumer --upgrade between two shards, and then repeats it until it succeeds.
func (w *world) upgrade(ctx context.Context, dice *rand.Rand) error {
	if err := w.killUpgrade(ctx, 1+dice.Int32N(shards-1)); err != nil {
		return err
	}
	sleep(ctx, between(dice, 0, 3*time.Second)) // Shards of both formats take writes meanwhile.
	return w.runUpgradeUntil(ctx, 0, func(*local.Process) {})
}

// killUpgrade kills the command when it sends its write for the nth shard.
func (w *world) killUpgrade(ctx context.Context, nth int32) error {
	w.network.Lock()
	defer w.network.Unlock()
	var (
		running atomic.Pointer[local.Process]
		raised  atomic.Int32
	)
	// A proxy hands each request to the fault that waits there. This one only watches.
	watch := func(request []byte) bool {
		if isRaise(request) && raised.Add(1) >= nth && running.Load() != nil {
			_ = running.Load().Signal(syscall.SIGKILL) // it may have ended
		}
		return false
	}
	for _, p := range w.proxies {
		p.DropReply(watch)
		defer p.DropReply(func([]byte) bool { return false })
	}
	if err := w.runUpgradeUntil(ctx, -1, running.Store); err != nil {
		return err
	}
	w.report.effects.add("upgrades killed between two shards", 1)
	return nil
}

// isRaise matches the call that raises a shard's format. No other has just these two keys.
func isRaise(request []byte) bool {
	return bytes.Contains(request, []byte("#ledger\r\n")) && bytes.Contains(request, []byte("#unsealed\r\n")) &&
		!bytes.Contains(request, []byte("#tallies\r\n"))
}

// runUpgradeUntil runs the command until it ends with a status, where -1 means that it was killed.
func (w *world) runUpgradeUntil(ctx context.Context, want int, started func(*local.Process)) error {
	for range upgradeAttempts {
		process, err := w.spawn("upgrade", nil, "consumer", "--upgrade")
		if err != nil {
			return err
		}
		started(process)
		stop := context.AfterFunc(ctx, process.Kill)
		status := process.Wait()
		stop()
		switch {
		case ctx.Err() != nil || status == want:
			return ctx.Err()
		case status != 1:
			return fmt.Errorf("consumer --upgrade exited with status %d, and not %d", status, want)
		}
		w.report.effects.add("upgrades failed", 1)
		sleep(ctx, time.Second)
	}
	return fmt.Errorf("consumer --upgrade failed %d times", upgradeAttempts)
}
