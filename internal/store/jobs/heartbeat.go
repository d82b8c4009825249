package jobs

import (
	"context"
	"errors"
	"strconv"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

const (
	beatInterval = 2 * time.Second
	// beatExpiry is how long a run may be silent before it counts as killed. Redis
	// measures it, so the clocks of the hosts need not agree.
	beatExpiry = 10 * time.Second
)

// aliveKey exists while the run that started at this time is alive.
func (l *Log) aliveKey(job string, started time.Time) string {
	return l.layout.App + ":#backfill-alive:" + job + ":" + strconv.FormatInt(started.UnixMicro(), 10)
}

// extendingKey exists while a run adds new rows to a job that was complete.
func (l *Log) extendingKey(job string) string { return l.layout.App + ":#backfill-extending:" + job }

// Heartbeat keeps telling Redis that a run is alive. Its errors are dropped: a
// missed beat can only make a job look less complete than it is.
type Heartbeat struct {
	log     *Log
	job     string
	started time.Time
	stop    func()

	mu        sync.Mutex
	extending bool
}

// StartHeartbeat beats once before it returns, and then until Stop, even if ctx ends.
func (l *Log) StartHeartbeat(ctx context.Context, job string, started time.Time) *Heartbeat {
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var beating sync.WaitGroup
	h := &Heartbeat{log: l, job: job, started: started, stop: func() { cancel(); beating.Wait() }}
	h.beat(ctx)
	beating.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(beatInterval):
				h.beat(ctx)
			}
		}
	})
	return h
}

func (h *Heartbeat) beat(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, beatInterval)
	defer cancel()
	h.mu.Lock()
	defer h.mu.Unlock()
	p := h.log.client.Pipeline()
	p.Set(ctx, h.log.aliveKey(h.job, h.started), "1", beatExpiry)
	if h.extending {
		p.Set(ctx, h.log.extendingKey(h.job), "1", beatExpiry)
	}
	_ = ledger.Exec(ctx, p)
}

// SetExtending says whether the run is adding new rows to a job that was complete.
func (h *Heartbeat) SetExtending(ctx context.Context, extending bool) {
	h.mu.Lock()
	h.extending = extending
	h.mu.Unlock()
	if extending {
		h.beat(ctx)
		return
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), beatInterval)
	defer cancel()
	_ = h.log.client.Del(ctx, h.log.extendingKey(h.job)).Err()
}

// Stop ends the beats. It leaves the keys to expire, because a reader that has just seen the
// run as unfinished would otherwise take it for killed.
func (h *Heartbeat) Stop() { h.stop() }

// markKilled marks as failed the runs that have started and will never record their end.
func (l *Log) markKilled(ctx context.Context, job string, runs []Run) error {
	overtaken := false
	for i := range runs {
		run := &runs[i]
		overtaken = overtaken || run.Range == "" && run.State == Complete
		if run.State != Started {
			continue
		}
		// Earlier releases have no heartbeat. Their run is over once a later one has completed.
		killed := overtaken && run.Range == ""
		if run.Details.Heartbeat {
			alive, err := l.client.Get(ctx, l.aliveKey(job, run.Started)).Result()
			if err != nil && !errors.Is(err, redis.Nil) {
				return err
			}
			killed = alive == ""
		}
		if killed {
			run.State, run.Error = Failed, "the run stopped without recording its end: it was killed, its host went down, or it lost Redis"
		}
	}
	return nil
}
