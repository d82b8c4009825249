package ledger

import (
	_ "embed" // the script
	"encoding/json"
	"fmt"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// Script is the first part of the flush script. It defines what the other parts
// use to read their arguments and to refuse a call.
//
//go:embed ledger.lua
var Script string

// Call gathers the keys and arguments of one script call. Each part of the
// script reads them in the order in which its package added them.
type Call struct {
	Keys []string
	Args []any
}

// Key adds keys.
func (c *Call) Key(keys ...string) { c.Keys = append(c.Keys, keys...) }

// Arg adds arguments.
func (c *Call) Arg(args ...any) { c.Args = append(c.Args, args...) }

// Move is one source's step in a flush.
type Move struct {
	Source string
	// From and To are positions by shard. If To is nil, the position is compared and not
	// moved. That lets one source's position stop the flushes of others.
	From, To []string
}

// Link places a call in its shard's chain.
type Link struct {
	// After is the token that the call before left, or "" in the first call.
	After string
	// Token is what this call leaves, or "" in the last, which moves the position.
	Token string
}

// Begin starts a call with the arguments of the guard, which compares and moves the positions.
// The call also stores the tallies, rejections and losses of s, and adds displaced to the
// count of displaced readings.
func (l *Ledger) Begin(shard int, link Link, moves []Move, s *change.Shard, displaced int) *Call {
	c := &Call{}
	c.Key(l.ledgerKey(shard), l.talliesKey(shard), l.rejectsKey(shard), l.lostKey(shard), l.unreadKey(shard), l.omissionsKey(shard))
	ours, other := l.writable()
	c.Arg(ours, other, link.After, link.Token, len(moves))
	for _, m := range moves {
		if m.To == nil {
			c.Arg(m.Source, m.From[shard], m.From[shard], "")
		} else {
			c.Arg(m.Source, m.From[shard], m.To[shard], "own")
		}
	}
	tallies := tallyFields(s.Tallies)
	for o := range s.Omissions {
		tallies[omissionsVersionField(o.Kind)] = versionStep()
	}
	c.Arg(displaced, len(tallies))
	for field, count := range tallies {
		c.Arg(field, count)
	}
	c.Arg(change.KeptRejects, len(s.Rejects))
	for _, r := range s.Rejects {
		c.Arg(plainJSON(r))
	}
	addLosses(c, s.Losses)
	addOmissions(c, s.Omissions)
	return c
}

// plainJSON encodes a struct of strings and integers, which cannot fail.
func plainJSON(v any) []byte {
	text, _ := json.Marshal(v)
	return text
}

// ReplyError returns the error that a reply of the script stands for, or nil if the script
// wrote.
func (l *Ledger) ReplyError(reply []string) error {
	switch {
	case len(reply) == 1 && reply[0] == "ok":
		return nil
	case len(reply) == 1 && reply[0] == "moved":
		return ErrMoved
	case len(reply) == 2 && reply[0] == "settings":
		return l.refusedBy(reply[1])
	case len(reply) == 2 && reply[0] == "denied":
		return fmt.Errorf("NOPERM the Redis user may not run %s, which a flush needs", reply[1])
	case len(reply) == 3 && reply[0] == "foreign":
		return fmt.Errorf("the Redis key %q holds something that Tallymeter did not write (%s): remove or rename it", reply[1], reply[2])
	}
	return fmt.Errorf("the flush script answered %q", reply)
}
