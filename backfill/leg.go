package backfill

import (
	"context"
	"errors"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// errNextLeg ends an attempt that has done its part, and is to be followed by another.
var errNextLeg = errors.New("the run goes on with another leg")

// leg is the part of a pass that one attempt loads from a table that is paged by key.
//
// Only the database can compare keys, so an attempt cannot tell row by row which shards lack
// a row. If the shards' positions differ, it loads the rows between two of them into the
// shards at the lower one, and then gives those shards the higher one. Once all shards are
// level, a leg goes on to the table's end.
//
// A new row can sort anywhere. So a readings job begins a new pass when the last is complete.
// A usage job has a single pass, and checks that no row has appeared behind its cursor.
type leg struct {
	pass pass // follows the rows that are read
	span rows.Span
	// counted is the pass's Counted when the leg began.
	counted census
	usage   bool

	// until is the position at which the leg ends, or nil for the table's end.
	until     *jobs.Position
	untilPass pass
	moving    []bool // with until, the shards that get the leg's rows

	// isDone says that the pass has no rows left.
	isDone bool
	// isFollowed says that the run needs another leg after this one.
	isFollowed bool
	// mayLackRejections says that Redis may have lost rejections whose rows the job remembers.
	mayLackRejections bool
}

func (l *leg) leavesOut(shard int) bool { return l.until != nil && !l.moving[shard] }

// planLeg decides what the attempt loads, and makes a.lowest the position from which it starts.
func (a *attempt) planLeg(ctx context.Context) error {
	r, positions := a.run, slices.Clone(a.ledgers.positions)
	passes, err := parsePasses(positions)
	if err != nil {
		return err
	}
	for shard := range positions {
		positions[shard].Definition = "" // a usage job's may differ in before
	}
	l := &leg{usage: a.job.isUsage()}
	a.leg = l
	from, other := 0, slices.IndexFunc(positions, func(p jobs.Position) bool { return p != positions[0] })
	// A shard without a position can join the first pass.
	if known := slices.IndexFunc(passes, func(p pass) bool { return p.Began.Taken != 0 }); known >= 0 && passes[known].isFirst() {
		for shard := range passes {
			if positions[shard].Cursor == rowid.None {
				passes[shard].Began, passes[shard].Expected = passes[known].Began, passes[known].Expected
			}
		}
	}
	samePass := l.usage || !slices.ContainsFunc(passes, func(p pass) bool { return p.Began.Taken != passes[0].Began.Taken })
	l.mayLackRejections = a.tallied.Less(a.highest) && (!samePass || !passes[0].isFirst())
	switch finished := positions[0].Complete && !l.usage; {
	case samePass && other >= 0:
		lower, err := a.precedes(ctx, positions[from], positions[other], passes[from], passes[other])
		if err != nil {
			return err
		}
		if !lower {
			from, other = other, from
		}
		l.until, l.untilPass, l.isFollowed = &positions[other], passes[other], true
		l.span.UpTo = rows.Key(passes[other].Key)
		for _, p := range positions {
			l.moving = append(l.moving, p == positions[from])
		}
		l.isDone = positions[from].Complete && !l.usage
	case !l.usage && (!samePass || a.highest == rowid.None || finished && passes[0].Began.Taken != r.finishedPass):
		return a.beginPass(ctx, passes)
	default:
		l.isDone, r.finishedPass = finished, passes[0].Began.Taken
	}
	a.lowest, l.pass = positions[from], passes[from]
	l.span.After, l.counted = rows.Key(l.pass.Key), l.pass.Counted.clone()
	return nil
}

// precedes reports whether one position of a pass lies before another. If no row is between
// them, either answer is right.
func (a *attempt) precedes(ctx context.Context, p, q jobs.Position, pPass, qPass pass) (bool, error) {
	if len(pPass.Key) > 0 && len(qPass.Key) > 0 {
		span := rows.Span{After: rows.Key(pPass.Key), UpTo: rows.Key(qPass.Key)}
		if between, err := a.run.reader.KeyAt(ctx, span, 1); between != "" || err != nil {
			return true, err
		}
		if between, err := a.run.reader.KeyAt(ctx, rows.Span{After: span.UpTo, UpTo: span.After}, 1); between != "" || err != nil {
			return false, err
		}
	}
	switch {
	case p.Complete != q.Complete && !a.job.isUsage():
		return q.Complete, nil
	case p.Cursor != q.Cursor:
		return p.Cursor.Less(q.Cursor), nil
	}
	return q.Complete, nil
}

// beginPass starts a readings job at the first row, with the changes that any shard may lack.
func (a *attempt) beginPass(ctx context.Context, passes []pass) (err error) {
	p := &a.leg.pass
	for shard, old := range passes {
		has := old.Since
		if a.ledgers.positions[shard].Complete {
			has = old.Began
		}
		if shard == 0 || has.Taken < p.Since.Taken {
			p.Since = has
		}
		p.Earliest = earlier(p.Earliest, earlier(old.Earliest, old.Expected))
	}
	if p.isFirst() {
		p.Earliest, p.Expected = 0, p.Earliest
	}
	p.Start = rowid.Higher(a.lowest.Cursor, rowid.Signed(0)).Int64()
	p.Began, err = a.run.takeMark(ctx, p.Since)
	a.run.begunPass, a.run.finishedPass = p.Began.Taken, p.Began.Taken
	return err
}

func (a *attempt) scanLeg(ctx context.Context, visit func(*rows.Page) error) error {
	a.ids = rowid.Range{First: rowid.Higher(a.lowest.Cursor.Plus(1), rowid.Signed(1)), Last: rowid.Max}
	if a.leg.isDone {
		return nil
	}
	reader := a.run.reader
	if since := a.leg.pass.Since.key(); since != "" {
		reader = reader.ChangedSince(since)
	}
	return reader.ScanSpan(ctx, a.leg.span, a.ids.First, visit)
}

// passRow moves the pass on to a row. The row has a time only if it was loaded.
func (l *leg) passRow(key []byte, time int64, loaded bool) {
	l.pass.Key = append(l.pass.Key[:0], key...)
	if loaded && l.usage {
		l.pass.Counted.add(key, time)
	} else if loaded {
		l.pass.Earliest = earlier(l.pass.Earliest, time)
	}
}

// position adds the leg's part to the position that a flush stores.
func (l *leg) position(to jobs.Position) jobs.Position {
	if to.Complete && l.until != nil {
		end := *l.until
		end.Definition = to.Definition
		return end
	}
	p := l.pass
	if to.Complete && !l.usage {
		p.Key, p.Expected = nil, 0
	}
	to.ByKey, to.Pass = true, p.String()
	return to
}

// earlier returns the earlier of two times, of which 0 is none.
func earlier(a, b int64) int64 {
	if a == 0 || b != 0 && b < a {
		return b
	}
	return a
}
