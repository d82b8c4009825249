package ledger

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/store/change"
)

// Notes is a hash outside the shards, with a JSON value for each name. No count
// depends on a note being written in the same step as the data.
type Notes[T any] struct {
	client redis.UniversalClient
	key    string
}

// All returns every note by its name.
func (n Notes[T]) All(ctx context.Context) (map[string]T, error) {
	p := n.client.Pipeline()
	fields := p.HGetAll(ctx, n.key)
	if err := Exec(ctx, p); err != nil {
		return nil, err
	}
	notes := map[string]T{}
	for name, text := range fields.Val() {
		var note T
		if err := json.Unmarshal([]byte(text), &note); err != nil {
			return nil, fmt.Errorf("reading %s of %q: %w", name, n.key, err)
		}
		notes[name] = note
	}
	return notes, nil
}

// Set stores some notes, and leaves the others.
func (n Notes[T]) Set(ctx context.Context, notes map[string]T) error {
	if len(notes) == 0 {
		return nil
	}
	var fields []any
	for name, note := range notes {
		fields = append(fields, name, plainJSON(note))
	}
	return n.client.HSet(ctx, n.key, fields...).Err()
}

// Delete removes some notes.
func (n Notes[T]) Delete(ctx context.Context, names ...string) error {
	if len(names) == 0 {
		return nil
	}
	return n.client.HDel(ctx, n.key, names...).Err()
}

// Replay says that a partition is being read again. It is over once every shard's position has
// reached To. So no consumer has to mark its end, and it does not matter which consumer does
// the reading.
type Replay struct {
	Kind change.Kind `json:"kind"`
	Log  string      `json:"log"`
	To   int64       `json:"to"`
}

// IsOver reports whether every one of a partition's positions has reached the replay's end.
func (r Replay) IsOver(positions []Position) bool {
	return !slices.ContainsFunc(positions, func(p Position) bool { return p.Log != r.Log || p.Offset < r.To })
}

// Replays stores the latest replay of each partition.
func (l *Ledger) Replays() Notes[Replay] { return Notes[Replay]{l.client, l.layout.App + ":#replays"} }
