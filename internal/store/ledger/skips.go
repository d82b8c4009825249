package ledger

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// When records are few, storing a partition's new position in every shard would be nearly all
// that Redis writes. So a flush may skip the shards for which it has nothing, and leave a note
// in the partition's home shard: "a shard that is stored at offset A has no record before B".
// Positions reports such a shard at B.
//
// The note states a fact about the partition, and not about Redis. It stays true whichever
// shards go back in time, and without it a shard merely reads some records that it does not need.
// The script still compares each shard's stored position, so the ledger's invariant does not
// rest on the note's being present or recent.

// maxSkipped is how many offsets a shard's stored position may fall behind.
const maxSkipped = 1000

// skipsSource is the source under which a partition's note is stored.
func skipsSource(source string) string { return "skips:" + source }

func (l *Ledger) homeOf(source string) int { return l.layout.ShardOf([]byte(source)) }

// skip says that a shard which is stored at one position has every record before a later one.
type skip struct{ stored, reached Position }

// newSkip reports false unless reached is later than stored, in the same log and leader epoch.
func newSkip(stored, reached Position) (skip, bool) {
	return skip{stored, reached}, stored.Log != "" && stored.Offset < reached.Offset && stored.at(reached.Offset) == reached
}

func (p Position) at(offset int64) Position {
	p.Offset = offset
	return p
}

// formatSkips spells a note: the furthest position, a semicolon, and an entry for each shard.
// An entry has the distances of skip.stored and, unless it is 0, of skip.reached from that
// position, in base 36. A skip in another log or epoch than that position is left out.
func formatSkips(skips []skip) string {
	furthest := slices.MaxFunc(skips, func(a, b skip) int { return int(a.reached.Offset - b.reached.Offset) }).reached
	if furthest.Log == "" {
		return ""
	}
	entries := make([]string, len(skips))
	for shard, s := range skips {
		if s.reached.at(furthest.Offset) != furthest {
			continue
		}
		entries[shard] = strconv.FormatInt(furthest.Offset-s.stored.Offset, 36)
		if s.reached != furthest {
			entries[shard] += "-" + strconv.FormatInt(furthest.Offset-s.reached.Offset, 36)
		}
	}
	return furthest.String() + ";" + strings.Join(entries, ",")
}

// applySkips returns the positions that shards have reached, given those that they store.
func applySkips(stored []string, note string) ([]string, error) {
	if note == "" {
		return stored, nil
	}
	damaged := fmt.Errorf("a ledger holds %q, which is no list of skipped offsets", note)
	head, list, _ := strings.Cut(note, ";")
	furthest, err := parsePosition(head)
	entries := strings.Split(list, ",")
	if err != nil || len(entries) != len(stored) {
		return nil, damaged
	}
	reached := slices.Clone(stored)
	for shard, entry := range entries {
		if entry == "" {
			continue
		}
		storedText, reachedText, _ := strings.Cut(entry, "-")
		storedDistance, storedErr := strconv.ParseInt(storedText, 36, 64)
		reachedDistance, reachedErr := strconv.ParseInt("0"+reachedText, 36, 64)
		if storedErr != nil || reachedErr != nil {
			return nil, damaged
		}
		if stored[shard] == furthest.at(furthest.Offset-storedDistance).String() {
			reached[shard] = furthest.at(furthest.Offset - reachedDistance).String()
		}
	}
	return reached, nil
}

// SkipIdleShards turns moves between reported positions into moves between stored ones, which
// leave out the shards that are idle in this flush. It returns ErrMoved if a partition is not
// where its move begins.
func (l *Ledger) SkipIdleShards(ctx context.Context, moves []Move, isIdle func(shard int) bool) ([]Move, error) {
	var partitions []int
	var sources []string
	for i, m := range moves {
		if _, err := parsePosition(slices.Max(m.From)); err == nil {
			partitions, sources = append(partitions, i), append(sources, m.Source)
		}
	}
	if len(partitions) == 0 {
		return moves, nil
	}
	p := l.client.Pipeline()
	result := l.queueStored(ctx, p, sources)
	if err := Exec(ctx, p); err != nil {
		return nil, err
	}
	stored, notes := result()
	moves = slices.Clone(moves)
	for n, i := range partitions {
		m, home := moves[i], l.homeOf(sources[n])
		reached, err := applySkips(stored[n], notes[n])
		if err != nil {
			return nil, err
		}
		if !slices.Equal(reached, m.From) {
			return nil, ErrMoved
		}
		moves[i].From = stored[n]
		if m.To == nil {
			continue
		}
		if slices.Equal(m.From, m.To) {
			moves[i].To = stored[n]
			continue
		}
		// The first release, which may still run on format 1, knows no notes.
		maySkip := func(shard int) bool { return l.Format() >= 2 && shard != home && isIdle(shard) }
		var note string
		if moves[i].To, note, err = planSkips(stored[n], m, maySkip); err != nil {
			return nil, err
		}
		if note != notes[n] {
			noteMove := Move{Source: skipsSource(m.Source), From: make([]string, len(reached)), To: make([]string, len(reached))}
			noteMove.From[home], noteMove.To[home] = notes[n], note
			moves = append(moves, noteMove)
		}
	}
	return moves, nil
}

// planSkips returns the positions to store for a move, and the note that goes with them.
func planSkips(storedText []string, m Move, maySkip func(shard int) bool) (toStore []string, note string, err error) {
	var parsed [3][]Position
	for i, texts := range [][]string{storedText, m.From, m.To} {
		if parsed[i], err = ParsePositions(texts); err != nil {
			return nil, "", err
		}
	}
	stored, from, to := parsed[0], parsed[1], parsed[2]
	toStore, skips := slices.Clone(m.To), make([]skip, len(stored))
	for shard := range stored {
		if to[shard].Offset < from[shard].Offset {
			continue // The log was truncated, so other records may take the offsets that were skipped.
		}
		if s, ok := newSkip(stored[shard], to[shard]); ok && maySkip(shard) && to[shard].Offset-stored[shard].Offset <= maxSkipped {
			toStore[shard], skips[shard] = storedText[shard], s
		} else if s, ok := newSkip(stored[shard], from[shard]); ok {
			// If this shard's write fails, it must not seem to have gone back.
			skips[shard] = s
		}
	}
	return toStore, formatSkips(skips), nil
}
