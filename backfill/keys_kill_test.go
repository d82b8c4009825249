package backfill_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

var errKilled = errors.New("killed")

// killer lets a client make some writes to the ledgers. Of the next it sends only some shards'
// parts, and after that it sends nothing at all, as if the program had been killed.
type killer struct {
	mu     sync.Mutex
	random *rand.Rand
	writes int
	isDead bool
	stop   func()
}

func (*killer) DialHook(next redis.DialHook) redis.DialHook { return next }

func (k *killer) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if sent, _ := k.allow([]redis.Cmder{cmd}); len(sent) == 0 {
			return errKilled
		}
		return next(ctx, cmd)
	}
}

func (k *killer) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		sent, isDead := k.allow(cmds)
		if !isDead {
			return next(ctx, cmds)
		}
		if len(sent) > 0 {
			_ = next(context.WithoutCancel(ctx), sent) // nobody is left to read the replies
		}
		for _, cmd := range cmds {
			cmd.SetErr(errKilled)
		}
		k.stop()
		return errKilled
	}
}

func (k *killer) allow(cmds []redis.Cmder) (sent []redis.Cmder, isDead bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.isDead {
		return nil, true
	}
	if len(cmds) > 1 && strings.HasPrefix(cmds[0].Name(), "eval") && strings.HasSuffix(fmt.Sprint(cmds[0].Args()[3]), "#ledger") {
		k.isDead, k.writes = k.writes == 0, k.writes-1
	}
	if k.isDead {
		return slices.DeleteFunc(slices.Clone(cmds), func(redis.Cmder) bool { return k.random.IntN(2) == 0 }), true
	}
	return cmds, false
}

// runAndKill makes a run that is killed in one of its first writes. It reports whether the run ended before that.
func (r *rig) runAndKill(random *rand.Rand) (survived bool) {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	doomed, k := *r, &killer{random: random, writes: random.IntN(4), stop: stop}
	doomed.client = redis.NewClient(&redis.Options{Addr: r.client.Options().Addr})
	defer func() { _ = doomed.client.Close() }()
	doomed.client.AddHook(k)
	doomed.job.PageSize, doomed.job.Workers = 20+random.IntN(200), 1+random.IntN(3)
	_, err := doomed.loader().Run(ctx, everyJob)
	if _, isDead := k.allow([]redis.Cmder{redis.NewCmd(ctx, "ping")}); isDead {
		return false
	}
	r.must(err)
	return true
}

func TestARunByKeyThatIsKilledAtRandomAndResumedEqualsACleanRun(t *testing.T) {
	t.Parallel()
	seeds := uint64(1)
	if os.Getenv("TALLYMETER_TEST_LONG") != "" {
		seeds = 30
	}
	onEachDatabase(t, func(r *rig) {
		var rows, wantReadings []string
		wantUses := map[string]string{}
		for i := range 400 {
			// Letters of both cases, so that the database's order may not be that of the bytes.
			site, sum := fmt.Sprintf("%c%d", "aBcD"[i%4], i), 0
			for day := 1; day <= 3; day++ {
				at, value := time.Date(2024, 1, 9*day, 0, 0, 0, 0, time.UTC), 3*i+day
				rows, sum = append(rows, fmt.Sprintf("'%s', '%s', %d", site, at.Format(time.DateTime), value)), sum+value
				wantReadings = append(wantReadings, fmt.Sprintf("%s %s %d", site, at.Format(time.RFC3339), value))
			}
			wantUses[site] = fmt.Sprint(sum)
		}
		r.createKeyed(rows...)
		r.config.Memory, r.job.VerifyAfterError = 64<<10, false
		killUntilDone := func(seed uint64) {
			r.settings.App = fmt.Sprint(r.job.Kind, seed)
			random, kills := rand.New(rand.NewPCG(seed, uint64(len(r.db.Kind)))), 0
			for ; kills < 12 && !r.runAndKill(random); kills++ {
				if kills == 2 {
					r.dropShard(random.IntN(r.settings.Shards))
				}
			}
			if kills == 0 {
				r.Fatal("no run was killed")
			}
			r.runToEnd(everyJob)
			r.wantCaveat(true, "")
		}
		for seed := range seeds {
			killUntilDone(seed)
			r.wantReadings(wantReadings...)
		}
		r.asUsage()
		r.pageBy("site", "at")
		for seed := range seeds {
			killUntilDone(seed)
			r.wantUsesByKey(wantUses)
		}
	})
}

func (r *rig) wantUsesByKey(want map[string]string) {
	r.Helper()
	q := usage.Query{Category: "config", From: calendar.Date(2024, 1, 1), To: calendar.Date(2024, 3, 1), Today: calendar.Date(2024, 3, 1)}
	totals, err := usage.NewReader(r.client, r.store().Layout, 0).Totals(r.Context(), q, len(want)+1)
	r.must(err)
	if len(totals.Keys) != len(want) {
		r.Fatalf("%d keys have uses, want %d", len(totals.Keys), len(want))
	}
	for _, got := range totals.Keys {
		if fmt.Sprint(got.Count) != want[got.Key] {
			r.Fatalf("%s has %v uses, want %s\n%s", got.Key, got.Count, want[got.Key], r.logs)
		}
	}
}
