package backfill

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/joblog"
	"github.com/tallymeter/tallymeter/internal/layout"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/table"
)

const (
	doubtBytes      = 320 // with its map entry, beside its text
	toldDifferences = 20
)

// doubt is a slot that does not hold some of its rows. An element does not say
// which row it came from, so only the table can tell a row that was superseded
// from one that was edited: the slot's winner may be any row, before or after.
type doubt struct {
	bucket string
	held   element.Element
	rows   []pendingRow

	// What the table says. The winner's ID is rowid.None until a row is found.
	winner  pendingRow
	shape   string
	foreign bool // another job's row explains what is held
}

func (v *verification) doubt(bucket string, row pendingRow, held element.Element) {
	slot := string(appendNumber([]byte(bucket), int64(row.index)))
	d := v.doubts[slot]
	if d == nil {
		d = &doubt{bucket: bucket, held: held}
		v.doubts[slot] = d
		v.doubtBytes += int64(doubtBytes + 2*len(slot) + len(held))
	}
	d.rows = append(d.rows, row)
	v.doubtBytes += int64(pendingRowBytes + 2*len(row.element))
}

// explained reports whether the slot holds what it should.
func (d *doubt) explained() bool { return d.foreign || d.held == d.winner.element }

// settle reads the table to find each doubted slot's winner, then counts and repairs.
func (v *verification) settle(ctx context.Context) error {
	if len(v.doubts) == 0 {
		return nil
	}
	v.logger.Info("reading the table again, to tell superseded rows from differences", "slots", len(v.doubts))
	var before *start
	if v.options.Repair {
		err := v.retry(ctx, func() (err error) {
			before, err = v.readStart(ctx, joblog.Source(v.name))
			return err
		})
		if err != nil {
			return err
		}
	}
	if err := v.findWinners(ctx); err != nil {
		return err
	}
	if err := v.askOtherJobs(ctx); err != nil {
		return err
	}
	var wrong []*doubt
	for _, slot := range slices.Sorted(maps.Keys(v.doubts)) {
		if d := v.doubts[slot]; v.count(d) {
			wrong = append(wrong, d)
		}
	}
	v.doubts, v.doubtBytes = map[string]*doubt{}, 0
	if !v.options.Repair || len(wrong) == 0 {
		return nil
	}
	return v.repair(ctx, wrong, before)
}

// eachDoubted scans j's table for the rows of doubted slots.
func (v *verification) eachDoubted(ctx context.Context, j *openJob, visit func(d *doubt, row pendingRow, shape []byte)) error {
	ids, err := j.present(ctx, j.ids)
	if err != nil {
		return err
	}
	rows, err := j.newDecoder(ctx)
	if err != nil {
		return err
	}
	s := slotter{layout: j.loader.store.Layout}
	return j.reader.Scan(ctx, ids, func(p *table.Page) error {
		rows.turnTo(p)
		for row, id := range p.IDs {
			if r, verdict := rows.readingAt(row); verdict == nil {
				s.place(r)
				if d := v.doubts[string(s.slot())]; d != nil {
					found := pendingRow{id, s.at.Index, s.element(r)}
					visit(d, found, s.shape)
				}
			}
		}
		return nil
	})
}

func (v *verification) findWinners(ctx context.Context) error {
	for _, d := range v.doubts {
		d.winner.id = rowid.None
	}
	return v.eachDoubted(ctx, v.openJob, func(d *doubt, row pendingRow, shape []byte) {
		if row.element.Beats(d.winner.element) {
			d.winner, d.shape = row, string(shape)
		}
	})
}

// askOtherJobs looks in the other tables for what is still unexplained. Between
// jobs the later time wins, and at equal times either may.
func (v *verification) askOtherJobs(ctx context.Context) error {
	var writers []string
	err := v.retry(ctx, func() (err error) {
		writers, err = v.loader.writers(ctx)
		return err
	})
	for _, name := range writers {
		other, open := v.loader.jobs[name], false
		for _, d := range v.doubts {
			open = open || d.held != "" && !d.explained() && d.held.Beats(d.winner.element)
		}
		if other == nil || name == v.name || !open {
			continue
		}
		o, err := other.open(ctx)
		if err != nil {
			return other.explain(err)
		}
		err = v.eachDoubted(ctx, o, func(d *doubt, row pendingRow, _ []byte) {
			d.foreign = d.foreign || row.element == d.held && d.held.Beats(d.winner.element)
		})
		if o.close(); err != nil {
			return other.explain(err)
		}
	}
	return err
}

// count judges a slot's rows, keeps those that are missing or different, and
// reports whether a repair could mend any.
func (v *verification) count(d *doubt) bool {
	if d.held != "" {
		d.rows = slices.DeleteFunc(d.rows, func(row pendingRow) bool {
			// A row is to blame if it should win, or would but for an edit since it was read.
			if d.explained() || row.id != d.winner.id && d.winner.id != rowid.None {
				v.verdict.Superseded++
				return true
			}
			v.verdict.Different++
			v.tell("different", d.bucket, row, d.held)
			return false
		})
	}
	return len(d.rows) > 0 && d.winner.id != rowid.None
}

// tell logs one of the first differences.
func (v *verification) tell(how, bucket string, row pendingRow, held element.Element) {
	if v.told++; v.told > toldDifferences {
		return
	}
	l, id := v.loader.store.Layout, bucketOf(bucket)
	site, meter, address := element.SplitName(id.Series)
	start := l.SlotStart(l.SlotAt(layout.Place{Bucket: id.Number, Index: row.index}))
	describe := func(e element.Element) string {
		if e == "" {
			return "nothing"
		}
		at := l.Calendar.Time(start + e.Offset()).Format(time.RFC3339Nano)
		if content, err := e.Decode(nil); err == nil {
			return fmt.Sprintf("%v at %s", content.Value, at)
		}
		return "several fields at " + at
	}
	v.logger.Warn("a row is "+how, "id", row.id.String(), "site", site, "meter", meter, "address", address,
		"table", describe(row.element), "redis", describe(held))
}
