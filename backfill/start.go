package backfill

import (
	"context"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/ledger"
	"github.com/tallymeter/tallymeter/internal/rowid"
)

// start is what the ledgers said when an attempt began.
type start struct {
	source    string
	stored    []string          // by shard, as the ledgers spell it
	positions []joblog.Position // the same, less any that no longer apply
	// guard is the mark of --clear for readings, and the table's claims for usage.
	guard ledger.Move
	// unmoved are other jobs' positions, on which the first flush relies.
	unmoved []ledger.Move
}

// definingKeys are the settings without which a cursor means nothing.
var definingKeys = []string{"kind", "table", "where", "columns", "timezone", "before", "start_id"}

// definition holds a hash for each of definingKeys, so that a refusal can name the changed one.
func (j *openJob) definition() string {
	columns, _ := j.Columns.selection()
	mapping := []any{j.Columns.ID, columns}
	if j.keepsZeros {
		mapping = append(mapping, "keep_zeros")
	}
	var hashes []string
	for _, value := range []any{
		j.Kind, j.identity, strings.Join(strings.Fields(j.Where), " "), mapping, j.zone, j.before, j.ids.First,
	} {
		hashes = append(hashes, fmt.Sprintf("%08x", crc32.ChecksumIEEE(fmt.Append(nil, value))))
	}
	return strings.Join(hashes, ".")
}

// definingPart returns the hash of one of definingKeys in a definition.
func definingPart(definition, key string) string {
	if parts, i := strings.Split(definition, "."), slices.Index(definingKeys, key); i < len(parts) {
		return parts[i]
	}
	return ""
}

// changedKey returns the first key that no longer fits the rows up to a cursor.
func (j *openJob) changedKey(p joblog.Position, present string) string {
	for _, key := range definingKeys {
		if key == "before" && j.isUsage() && parseDivide(p.Detail).allows(j.before) {
			continue
		}
		if definingPart(p.Definition, key) != definingPart(present, key) {
			return key
		}
	}
	return ""
}

// readStart reads the ledgers, and refuses a run that they show to be unsafe.
// It writes nothing.
func (j *openJob) readStart(ctx context.Context, source string) (*start, error) {
	guard := joblog.ClearSource
	if j.isUsage() {
		guard = claimsPrefix + j.identity
	}
	stored, err := j.loader.store.Ledger.Positions(ctx, source, guard)
	if err != nil {
		return nil, err
	}
	s := &start{source: source, stored: stored[0], guard: ledger.Move{Source: guard, From: stored[1]}}
	if s.positions, err = joblog.ParsePositions(s.stored); err != nil {
		return nil, givenUp{err}
	}
	definition := j.definition()
	for shard, p := range s.positions {
		switch key := j.changedKey(p, definition); {
		case p.Cursor == rowid.None || key == "":
		case key == "kind":
			return nil, j.refuse(key, "has changed since the job loaded rows up to ID %v: give the new job a new name", p.Cursor)
		case j.isUsage() && hasCounted(p):
			return nil, j.refuse(key, "has changed since the job counted rows up to ID %v, so uses would be missed or counted twice: "+
				"change it back, or load into a new app", p.Cursor)
		default:
			s.positions[shard] = joblog.Position{Cursor: rowid.None}
		}
	}
	if !j.isUsage() {
		s.guard.To, err = j.loader.mendClearMarks(ctx, s.guard.From)
	}
	return s, err
}

func (s *start) highest() rowid.ID { return joblog.Highest(s.positions) }

// advance returns the moves that take each shard to a position, unless it is
// past it, and takes them as made.
func (s *start) advance(to joblog.Position) []ledger.Move {
	move := ledger.Move{Source: s.source, From: s.stored, To: slices.Clone(s.stored)}
	for shard, p := range s.positions {
		if !to.Cursor.Less(p.Cursor) {
			move.To[shard] = to.String()
		}
	}
	moves := append([]ledger.Move{move, s.guard}, s.unmoved...)
	s.stored, s.unmoved = move.To, nil
	if s.guard.To != nil {
		s.guard = ledger.Move{Source: s.guard.Source, From: s.guard.To}
	}
	return moves
}
