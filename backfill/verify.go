package backfill

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/element"
	"github.com/tallymeter/tallymeter/internal/lists"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/setting"
	"github.com/tallymeter/tallymeter/internal/table"
)

// VerifyOptions are the flags of backfill verify. The zero value checks every
// row of every enabled readings job.
type VerifyOptions struct {
	// Jobs names the jobs to check, enabled or not.
	Jobs []string
	// Sample, unless 0, is how many random rows of each job to check.
	Sample int64
	// Repair writes what is missing or different. It never replaces what the stream wrote.
	Repair bool
	// Progress is as for RunOptions.
	Progress func(job string, rows int64, done float64)
}

// Verdict counts a job's rows by how Redis compares with them. Rows that a run
// would reject or leave to the stream are not checked.
type Verdict struct {
	Job     string `json:"job"`
	Checked int64  `json:"checked"`
	// Missing rows have an empty slot.
	Missing int64 `json:"missing"`
	// Different rows should hold their slot, which has another reading from a backfill.
	Different int64 `json:"different"`
	// Superseded rows rightly lost their slot, to the stream or to another row.
	Superseded int64 `json:"superseded"`
	// Repaired rows were missing or different, and now are not.
	Repaired int64 `json:"repaired"`
}

// Verify compares Redis with the jobs' rows, and logs the first differences.
// It returns a Verdict for each job that it checked to the end.
func (l *Loader) Verify(ctx context.Context, options VerifyOptions) ([]Verdict, error) {
	jobs, err := l.choose(options.Jobs)
	if err != nil {
		return nil, err
	}
	if options.Sample < 0 {
		return nil, setting.Errorf("--sample", "must be 0 or more")
	}
	const onlyReadings = "verify is for readings jobs: in Redis, a table's uses are summed with the stream's"
	for _, j := range jobs {
		if j.isUsage() && (len(options.Jobs) > 0 || !slices.ContainsFunc(jobs, func(j *job) bool { return !j.isUsage() })) {
			return nil, j.refuse("kind", "is usage, and %s", onlyReadings)
		}
	}
	if err := jobs[0].retry(ctx, func() error { return l.store.Ledger.CheckSettings(ctx) }); err != nil {
		return nil, err
	}
	var verdicts []Verdict
	for _, j := range jobs {
		if j.isUsage() {
			j.logger.Info("left out, since " + onlyReadings)
			continue
		}
		o, err := j.open(ctx)
		if err != nil {
			return verdicts, j.explain(err)
		}
		verdict, err := o.verify(ctx, j.ids, options)
		if o.close(); err != nil {
			return verdicts, j.explain(err)
		}
		verdicts = append(verdicts, verdict)
	}
	return verdicts, nil
}

// What a row costs while it waits for its slot to be read, beside its text.
const (
	pendingRowBytes    = 96
	pendingBucketBytes = 160
	stretchesPerRead   = 500
)

// verification compares rows with their slots, many at a time, so that a
// bucket is read once for all its rows. What that leaves in doubt is settled
// by another pass over the table.
type verification struct {
	*openJob
	options VerifyOptions
	verdict Verdict
	told    int

	// The rows that a run would reject.
	rejected      int64
	firstRejected []any

	pending      map[string]*[]pendingRow // by bucket, as slotter.bucket spells it
	pendingBytes int64
	doubts       map[string]*doubt // by slot
	doubtBytes   int64
}

type pendingRow struct {
	id      rowid.ID
	index   int
	element element.Element
}

// A sample ends short when it has drawn this many rows for each that is wanted.
// Otherwise a table with few rows to check would be read whole, a query a row.
const drawsPerSampled = 100

var errSampled = errors.New("the sample is complete")

func (j *openJob) verify(ctx context.Context, ids rowid.Range, options VerifyOptions) (Verdict, error) {
	v := &verification{
		openJob: j, options: options, verdict: Verdict{Job: j.name},
		pending: map[string]*[]pendingRow{}, doubts: map[string]*doubt{},
	}
	ids, err := j.present(ctx, ids)
	if err != nil {
		return v.verdict, err
	}
	rows, err := j.newDecoder(ctx)
	if err != nil {
		return v.verdict, err
	}
	s, meter, scan := slotter{layout: j.loader.store.Layout}, newMeter(j.job, options.Progress), j.reader.Scan
	if options.Sample > 0 {
		scan = j.reader.Sample
	}
	var drawn int64
	err = scan(ctx, ids, func(p *table.Page) error {
		rows.turnTo(p)
		for row, id := range p.IDs {
			if r, verdict := rows.readingAt(row); verdict == nil {
				s.place(r)
				v.add(s.bucket(), pendingRow{id, s.at.Index, s.element(r)})
			} else if !errors.Is(verdict, errLeft) {
				v.passOver(id, verdict)
			}
		}
		if drawn += int64(len(p.IDs)); options.Sample > 0 && v.verdict.Checked == options.Sample {
			return errSampled
		} else if options.Sample > 0 && drawn/drawsPerSampled >= options.Sample {
			j.logger.Warn("the sample is short, since few rows can be checked: verify without --sample", "drawn", drawn)
			return errSampled
		} else if options.Sample == 0 && len(p.IDs) > 0 {
			meter.show(v.verdict.Checked, ids, p.IDs[len(p.IDs)-1])
		}
		if v.pendingBytes < j.loader.config.Memory/2 {
			return nil
		}
		return v.compare(ctx)
	})
	if err == nil || errors.Is(err, errSampled) {
		if err = v.compare(ctx); err == nil {
			err = v.settle(ctx)
		}
	}
	if v.rejected > 0 {
		j.logger.Warn("rows that a run rejects are not checked", append([]any{"rows", v.rejected}, v.firstRejected...)...)
	}
	return v.verdict, err
}

func (v *verification) passOver(id rowid.ID, verdict error) {
	if v.rejected++; v.rejected == 1 {
		r := rejectionOf(verdict)
		v.firstRejected = []any{"first_id", id.String(), "reason", r.Reason, "message", r.Message}
	}
}

func (v *verification) add(bucket []byte, row pendingRow) {
	rows := v.pending[string(bucket)]
	if rows == nil {
		rows = new([]pendingRow)
		v.pending[string(bucket)] = rows
		v.pendingBytes += int64(pendingBucketBytes + len(bucket))
	}
	*rows = append(*rows, row)
	v.pendingBytes += int64(pendingRowBytes + len(row.element))
	v.verdict.Checked++
}

// compare reads the slots of the pending rows.
func (v *verification) compare(ctx context.Context) error {
	s := v.loader.store
	for part := range slices.Chunk(slices.Sorted(maps.Keys(v.pending)), stretchesPerRead) {
		stretches := make([]lists.Stretch, len(part))
		for i, bucket := range part {
			stretch := lists.Stretch{BucketID: bucketOf(bucket), First: s.Layout.BucketSlots}
			for _, row := range *v.pending[bucket] {
				stretch.First, stretch.Last = min(stretch.First, row.index), max(stretch.Last, row.index)
			}
			stretches[i] = stretch
		}
		var held [][]string
		err := v.retry(ctx, func() (err error) {
			held, err = s.Readings.ReadStretches(ctx, stretches)
			return err
		})
		if err != nil {
			return err
		}
		for i, bucket := range part {
			for _, row := range *v.pending[bucket] {
				v.judge(bucket, row, element.Element(held[i][row.index-stretches[i].First]))
			}
			delete(v.pending, bucket)
		}
		if v.doubtBytes > v.loader.config.Memory/2 {
			if err := v.settle(ctx); err != nil {
				return err
			}
		}
	}
	v.pendingBytes = 0
	return nil
}

func (v *verification) judge(bucket string, row pendingRow, held element.Element) {
	switch {
	case held == row.element:
	case held.FromStream():
		// Only the stream's flag may differ, and then Redis has this very reading.
		const fromStream = 0x80
		if held[0]&^fromStream != row.element[0] || held[1:] != row.element[1:] {
			v.verdict.Superseded++
		}
	case held == "":
		v.verdict.Missing++
		v.tell("missing", bucket, row, held)
		if v.options.Repair {
			v.doubt(bucket, row, held)
		}
	default:
		v.doubt(bucket, row, held)
	}
}
