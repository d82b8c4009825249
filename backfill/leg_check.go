package backfill

import (
	"context"
	"hash/crc32"
	"maps"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// census describes a set of rows by period of 30 days: their number, and the sum of their keys'
// checksums. With periods, old rows that are archived do not hide a new one.
type census map[int64][2]int64

const censusPeriod = 30 * 24 * 60 * 60 * 1000

func (c *census) add(key []byte, time int64) {
	if *c == nil {
		*c = census{}
	}
	period := (*c)[time/censusPeriod]
	(*c)[time/censusPeriod] = [2]int64{period[0] + 1, period[1] + int64(crc32.ChecksumIEEE(key))}
}

func (c census) clone() census { return maps.Clone(c) }

// beyond returns how many of c's rows are certainly not among other's.
func (c census) beyond(other census) (count int64) {
	for period, own := range c {
		if more := own[0] - other[period][0]; more > 0 {
			count += more
		} else if more == 0 && own != other[period] {
			count++
		}
	}
	return count
}

// checkLeg is called once a leg's rows are read, and before its end is stored. It looks
// for rows that the table has gained behind the cursor, or has lost while a shard needed them.
func (a *attempt) checkLeg(ctx context.Context) error {
	l := a.leg
	gone := l.pass.Expected != 0 && earlier(l.pass.Earliest, l.pass.Expected) != l.pass.Earliest
	if l.until != nil {
		gone = l.untilPass.Counted.beyond(l.pass.Counted) > 0 || earlier(l.pass.Earliest, l.untilPass.Earliest) != l.pass.Earliest
	}
	if gone {
		found := a.job.loader.now().UnixMilli()
		if err := a.job.editOrigin(ctx, func(o *jobs.Origin) { o.LostRows = &jobs.LostRows{Found: found} }); err != nil {
			return err
		}
	}
	switch {
	case l.until != nil:
		return nil
	case l.usage:
		return a.findLateUses(ctx)
	}
	return a.decideOnAnotherPass(ctx)
}

// findLateUses reads again the rows that lay behind the cursor when the leg began. A use among
// them that is new cannot be told from those that were counted, so answers are flagged.
func (a *attempt) findLateUses(ctx context.Context) error {
	j, behind := a.job, rows.Span{UpTo: a.leg.span.After}
	if behind.UpTo == "" {
		return nil
	}
	j.logger.Info("reading the rows before the cursor, to check that none is new")
	var present census
	err := a.run.reader.ScanSpan(ctx, behind, rowid.Signed(1), func(p *rows.Page) error {
		a.decoder.SetPage(p, j.loader.now())
		for row := range p.IDs {
			if u, err := a.decoder.Usage(row); err == nil {
				present.add(p.Key(row), u.Time)
			}
		}
		return nil
	})
	late := present.beyond(a.leg.counted)
	if err != nil || late == 0 {
		return err
	}
	j.logger.Warn("rows from before the job's cutoff have appeared before its cursor, and are not counted: to count them, load into a new app", "at_least", late)
	return j.editOrigin(ctx, func(o *jobs.Origin) { o.LateRows = late })
}

// decideOnAnotherPass is for a run that has finished an earlier run's pass. The table may have
// changed behind the cursor between the two. A run with limits leaves that to the next, since
// on a table that keeps changing it would otherwise never end complete.
func (a *attempt) decideOnAnotherPass(ctx context.Context) (err error) {
	r, l := a.run, a.leg
	if l.isDone || l.pass.Began.Taken == r.begunPass || r.maxRows > 0 || r.maxTime > 0 {
		return nil
	}
	if l.isFollowed = a.job.settings.Columns.Updated != ""; !l.isFollowed {
		var oneMore rows.Key
		oneMore, err = r.reader.KeyAt(ctx, rows.Span{UpTo: l.span.After}, a.lowest.Cursor.Int64()-l.pass.Start+1)
		l.isFollowed = oneMore != ""
	}
	if l.isFollowed {
		r.finishedPass = 0
	}
	return err
}
