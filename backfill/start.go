package backfill

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"math/big"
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

// changedKey returns the first key that no longer fits the rows up to a cursor.
func (j *openJob) changedKey(p joblog.Position, present string) string {
	was, is := strings.Split(p.Definition, "."), strings.Split(present, ".")
	for i, key := range definingKeys {
		if key == "before" && j.isUsage() && parseDivide(p.Detail).allows(j.before) {
			continue
		}
		if i >= len(was) || was[i] != is[i] {
			return key
		}
	}
	return ""
}

// readStart reads the ledgers, and refuses a run that they show to be unsafe.
// It writes nothing.
func (j *openJob) readStart(ctx context.Context, source string) (*start, error) {
	guard := clearSource
	if j.isUsage() {
		guard = "backfill-table:" + j.identity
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
		case j.isUsage() && !parseDivide(p.Detail).countedNothing():
			return nil, j.refuse(key, "has changed since the job counted rows up to ID %v, so uses would be missed or counted twice: "+
				"change it back, or load into a new app", p.Cursor)
		default:
			s.positions[shard] = joblog.Position{Cursor: rowid.None}
		}
	}
	if j.isUsage() {
		s.guard.To, err = j.claim(s.guard.From)
		return s, err
	}
	s.guard.To, err = j.loader.mendClearMarks(ctx, s.guard.From)
	return s, err
}

// claim is the IDs of a table that one usage job may have counted. Claims move
// with the counts, so they hold against rivals and go when the counts go.
type claim struct {
	Job   string   `json:"job"`
	First *big.Int `json:"first"`
	Last  *big.Int `json:"last"`
}

func (c claim) ids() rowid.Range {
	return rowid.Range{First: rowid.FromBig(c.First, rowid.Min), Last: rowid.FromBig(c.Last, rowid.Max)}
}

func (c *claim) widen(j *job) {
	if j.ids.First.Less(c.ids().First) {
		c.First = j.StartID
	}
	if c.ids().Last.Less(j.ids.Last) {
		c.Last = j.EndID
	}
}

// claim returns each shard's claims with the job's own among them.
func (j *openJob) claim(stored []string) ([]string, error) {
	claimed := make([]string, len(stored))
	for shard, text := range stored {
		var claims []claim
		if err := json.Unmarshal([]byte(text), &claims); err != nil && text != "" {
			return nil, givenUp{fmt.Errorf("the ledger of shard %d holds %q, which is not a table's claims", shard, text)}
		}
		for _, c := range claims {
			if c.Job != j.name && !c.ids().Within(j.ids).Empty() {
				return nil, j.refuse("table", "the job %q has counted uses from %s, and this one could count them twice. "+
					"If it is the same job, give it its old name back. If the rows differ, give each job its own start_id and end_id, or its own view",
					c.Job, j.identity)
			}
		}
		own := slices.IndexFunc(claims, func(c claim) bool { return c.Job == j.name })
		if own < 0 {
			claims = append(claims, claim{j.name, j.StartID, j.EndID})
		} else {
			claims[own].widen(j.job)
		}
		encoded, err := json.Marshal(claims)
		if err != nil {
			return nil, err
		}
		claimed[shard] = string(encoded)
	}
	return claimed, nil
}

// advance returns the moves that take each shard to a position, unless it is
// past it, and takes them as made.
func (s *start) advance(to joblog.Position) []ledger.Move {
	move := ledger.Move{Source: s.source, From: s.stored, To: slices.Clone(s.stored)}
	for shard, p := range s.positions {
		if !to.Cursor.Less(p.Cursor) {
			move.To[shard] = to.String()
		}
	}
	guard := s.guard
	s.stored = move.To
	if guard.To != nil {
		s.guard = ledger.Move{Source: guard.Source, From: guard.To}
	}
	return []ledger.Move{move, guard}
}
