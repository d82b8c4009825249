package ingest

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

var errCrashed = errors.New("crashed")

// The kinds of write.
const (
	flushCall   = "a flush"
	sealCall    = "a seal" // or an unseal, which is the same script
	upgradeCall = "an upgrade"
	otherCall   = "another write"
)

// write is one command that may change Redis.
type write struct {
	args []any
	kind string
	// place is the prefix of the keys that go back in time together: a shard's, or the app's settings.
	place string
}

// writeOf reports false for a command that only reads.
func writeOf(args []any) (write, bool) {
	var keys []any
	switch name := args[0].(string); {
	case strings.HasPrefix(name, "eval"):
		keys = args[3 : 3+args[2].(int)]
	case name == "set" || name == "setnx":
		keys = args[1:2]
	default:
		return write{}, false
	}
	prefix, first, _ := strings.Cut(keys[0].(string), "#")
	w := write{args: args, kind: otherCall, place: prefix}
	switch {
	case strings.HasPrefix(first, "r:"):
		return w, false
	case slices.Contains(keys, any(prefix+"#sites")):
		w.kind = flushCall
	case slices.Contains(keys, any(prefix+"#shapes")):
		w.kind = sealCall
	case args[0] == "eval" && (first == "ledger" || first == "settings"):
		w.kind = upgradeCall
	}
	return w, true
}

// unreliable is a Redis hook that runs writes one at a time, with faults between them.
type unreliable struct {
	random *rand.Rand
	plain  *redis.Client
	places []string
	healed bool
	// events counts the faults, and the rare things that they have brought about.
	events map[string]int
	// rival lets another program do some work, between a program's read and its write.
	rival func()

	seen    []write            // every write, whether it ran or not
	history map[string][]write // the writes that made each place what it is
}

func (u *unreliable) DialHook(next redis.DialHook) redis.DialHook { return next }

func (u *unreliable) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		w, ok := writeOf(cmd.Args())
		if !ok {
			return next(ctx, cmd)
		}
		if script, ok := cmd.(*redis.Cmd); ok {
			return u.process(ctx, script, w)
		}
		u.history[w.place] = append(u.history[w.place], w)
		return next(ctx, cmd)
	}
}

func (u *unreliable) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) (crash error) {
		if _, ok := writeOf(cmds[0].Args()); !ok {
			return next(ctx, cmds)
		}
		for _, cmd := range cmds {
			w, _ := writeOf(cmd.Args())
			if crash != nil {
				u.seen = append(u.seen, w)
				cmd.SetErr(crash)
			} else if err := u.process(ctx, cmd.(*redis.Cmd), w); errors.Is(err, errCrashed) {
				crash = err
			}
		}
		return crash
	}
}

func (u *unreliable) process(ctx context.Context, cmd *redis.Cmd, w write) error {
	// A call of an unknown script draws no fault, so a seed does the same whichever ran before it.
	if w.args[0] == "evalsha" && !u.plain.ScriptExists(ctx, w.args[1].(string)).Val()[0] {
		cmd.SetErr(u.plain.Do(ctx, w.args...).Err())
		return cmd.Err()
	}
	u.seen = append(u.seen, w)
	if u.strikes("stale call", 6) {
		u.run(ctx, u.seen[max(0, len(u.seen)-1-u.random.IntN(30))])
	}
	if u.strikes("rollback", 12) {
		u.rollBack(ctx, u.places[u.random.IntN(len(u.places))])
	}
	if u.strikes("rival before "+w.kind, map[string]int{flushCall: 25, sealCall: 3, upgradeCall: 5, otherCall: 3}[w.kind]) {
		u.rival()
	}
	if u.strikes("crash", 25) || w.kind == upgradeCall && u.strikes("killed upgrade", 8) {
		cmd.SetErr(errCrashed)
		return errCrashed
	}
	if u.strikes("repeat", 25) {
		u.run(ctx, w)
	}
	reply := u.run(ctx, w)
	u.noteReply(w, reply)
	cmd.SetVal(reply.Val())
	cmd.SetErr(reply.Err())
	return reply.Err()
}

// noteReply counts the replies which show that a guard was needed.
func (u *unreliable) noteReply(w write, reply *redis.Cmd) {
	switch words, _ := reply.StringSlice(); {
	case len(words) == 0:
	case w.kind == sealCall && words[0] == "ok" && len(words) > 1:
		u.events["seal of a bucket that has changed"]++
	case w.kind == flushCall && words[0] == "again":
		u.events["flush into a sealed bucket"]++
	case w.kind == flushCall && words[0] == "verdicts":
		u.events["flush with a known ID"]++
	case w.kind == flushCall && words[0] == "ok" && w.args[3+w.args[2].(int)+3] != "": // the link's token
		u.events["chained call"]++
	}
}

func (u *unreliable) strikes(fault string, oneIn int) bool {
	if u.healed || u.random.IntN(oneIn) != 0 {
		return false
	}
	u.events[fault]++
	return true
}

func (u *unreliable) run(ctx context.Context, w write) *redis.Cmd {
	reply := u.plain.Do(ctx, w.args...)
	words, _ := reply.Val().([]any)
	if refused := len(words) > 0 && words[0] != "ok"; reply.Err() == nil && !refused {
		u.history[w.place] = append(u.history[w.place], w)
	}
	return reply
}

// rollBack rebuilds a place without its last few writes.
func (u *unreliable) rollBack(ctx context.Context, place string) {
	keys := u.plain.Keys(ctx, place+"*").Val()
	if len(u.places) > 1 && !strings.Contains(place, "{") {
		keys = []string{place + "#settings"}
	}
	if len(keys) > 0 {
		u.plain.Del(ctx, keys...)
	}
	writes := u.history[place]
	delete(u.history, place)
	kept := max(0, len(writes)-1-u.random.IntN(3))
	for _, w := range writes[:kept] {
		u.run(ctx, w)
	}
	for _, w := range writes[kept:] {
		u.events["rollback of "+w.kind]++
	}
}
