package backfill

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"time"

	"github.com/tallymeter/tallymeter/backfill/internal/retry"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/schema"
)

// mark is a moment in a table's life. Every change after it gives its row a value in
// columns.updated that is at least Value.
type mark struct {
	// Taken is when, in Unix microseconds. It is 0 for the moment before the first row.
	Taken int64 `json:"taken"`
	// Value is a rows.Key. Without one, any row may have changed.
	Value []byte `json:"value,omitempty"`
}

func (m mark) key() rows.Key { return rows.Key(m.Value) }

// pass is one reading of a table from its first row to its last, which may take several runs.
// It is stored in each shard's position. A shard has the rows up to its cursor as they were at
// Began or later, and all other rows as they were at Since or later.
type pass struct {
	Since mark `json:"since,omitzero"`
	Began mark `json:"began,omitzero"`

	// The rest is for a table that is paged by key.

	// Key is that of the last row read. A readings job drops it when the pass is complete.
	Key []byte `json:"key,omitempty"`
	// Start is the number of rows that earlier passes have read.
	Start int64 `json:"start,omitempty"`
	// Earliest is the time of the earliest reading that the shard has been through, or 0.
	// Expected is the same for the shards that kept their data when another lost it.
	Earliest int64 `json:"earliest,omitempty"`
	Expected int64 `json:"expected,omitempty"`
	// Counted describes the rows that a usage job has counted.
	Counted census `json:"counted,omitempty"`
}

func (p *pass) isFirst() bool { return p.Since.Taken == 0 }

// String is the pass's form in a position. It encodes numbers and bytes, which cannot fail.
func (p *pass) String() string {
	text, _ := json.Marshal(p)
	return base64.RawStdEncoding.EncodeToString(text)
}

// parsePasses returns the pass of each position, which is empty for one without a cursor.
func parsePasses(positions []jobs.Position) ([]pass, error) {
	passes := make([]pass, len(positions))
	for shard, p := range positions {
		text, err := base64.RawStdEncoding.DecodeString(p.Pass)
		if err == nil && p.Cursor != rowid.None {
			err = json.Unmarshal(text, &passes[shard])
		}
		if err != nil {
			return nil, retry.GiveUp(fmt.Errorf("the ledger of shard %d holds %q, which is not a backfill's position: %w", shard, p, err))
		}
	}
	return passes, nil
}

// takeMark returns the present moment. Its value lies overlap_rows rows back, to allow
// for changes that were stamped before now and are committed later.
func (r *run) takeMark(ctx context.Context, previous mark) (mark, error) {
	j, now := r.job, r.job.loader.now()
	m := mark{Taken: max(now.UnixMicro(), previous.Taken+1)}
	if j.settings.Columns.Updated == "" {
		return m, nil
	}
	var value rows.Key
	err := r.reader.Retry(ctx, func() (err error) {
		value, err = r.reader.Table().ChangeMark(ctx, j.settings.OverlapRows)
		return err
	})
	m.Value = []byte(value)
	// The margin is for a column whose zone is not the job's.
	if at, notTime := schema.ParseTime(value.String(), j.mapping.Zone); notTime == nil && at.After(now.Add(24*time.Hour)) {
		j.logger.Info("columns.updated holds times in the future, which would hide changes, so the next run reads the same changes again", "value", value.String())
		m.Value = previous.Value
	}
	return m, err
}

// planChanges prepares an attempt on integer IDs to read the rows that have changed. Every shard
// needs those, so it takes them all back to the lowest cursor.
func (a *attempt) planChanges(ctx context.Context) error {
	passes, err := parsePasses(a.ledgers.positions)
	if err != nil {
		return err
	}
	a.changes, a.hasOverlap = &pass{Since: passes[0].Began}, a.lowest.Cursor != rowid.None
	for _, p := range passes {
		if p.Began.Taken < a.changes.Since.Taken {
			a.changes.Since = p.Began
		}
	}
	a.changes.Began, err = a.run.takeMark(ctx, a.changes.Since)
	return err
}

// positionPart is the Pass of a position with an integer cursor.
func (p *pass) positionPart(changesAreLoaded bool) string {
	if changesAreLoaded {
		return (&pass{Began: p.Began}).String()
	}
	return (&pass{Began: p.Since}).String()
}
