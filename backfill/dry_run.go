package backfill

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/schema"
)

// DryRunOptions are the flags of backfill --dry-run. The zero value reads every row of every enabled job.
type DryRunOptions struct {
	// Jobs names the jobs to try, enabled or not.
	Jobs []string
	// MaxRows, unless 0, is how many rows of each job to read.
	MaxRows int64
	// JSON writes a line of JSON for each job, in place of text.
	JSON bool
}

// dryRun is the trial of one job.
type dryRun struct {
	job     *job
	maxRows int64
	rows    int64
	preview rows.Preview
	slots   slotCheck
	notes   []string
	// suggestion is a job to start from, for a file that needs a mapping and has none.
	suggestion string
}

// DryRun reads the jobs' rows from the first, and writes to out what a run would make of them: the
// first records, the series or keys, the range of time, and the rejections by cause. For a file
// that needs a mapping and has none, it writes a job to start from. It does not use Redis.
func (l *Loader) DryRun(ctx context.Context, out io.Writer, options DryRunOptions) error {
	chosen, err := l.choose(options.Jobs)
	if err != nil {
		return err
	}
	if _, err := (&RunOptions{MaxRows: options.MaxRows}).check(chosen); err != nil {
		return err
	}
	for _, j := range chosen {
		d := &dryRun{job: j, maxRows: options.MaxRows, slots: slotCheck{layout: l.store.Layout}}
		read := d.readTable
		if j.files != nil {
			read = d.readFiles
		}
		if readErr := j.wrapError(read(ctx)); readErr != nil {
			err = errors.Join(err, readErr)
		} else if writeErr := d.print(out, options.JSON); writeErr != nil {
			return writeErr
		}
	}
	return err
}

var errEnoughRows = errors.New("the dry run has read enough rows")

// add takes a row's outcome, and reports whether to read on. where is asked only for a rejected row.
func (d *dryRun) add(reading *schema.Reading, usage *schema.Usage, skip error, where func() string) bool {
	switch {
	case skip != nil && rows.IsLeftOut(skip):
		d.preview.Skip(skip, "")
	case skip != nil:
		d.preview.Skip(skip, where())
	case reading != nil:
		d.preview.AddReading(reading)
		d.slots.add(reading)
	default:
		d.preview.AddUsage(usage)
	}
	d.rows++
	return !d.hasEnough()
}

func (d *dryRun) hasEnough() bool { return d.maxRows > 0 && d.rows >= d.maxRows }

func (d *dryRun) readTable(ctx context.Context) error {
	j := d.job.withoutRetries()
	decoder, err := rows.NewDecoder(j.mapping, j.loader.rules)
	if err != nil {
		return err
	}
	return j.withReader(ctx, func(reader *rows.Reader) error {
		ids, err := reader.Present(ctx, j.ids)
		if err != nil {
			return err
		}
		err = reader.Scan(ctx, ids, func(p *rows.Page) error { return d.addPage(decoder, p) })
		if errors.Is(err, errEnoughRows) {
			return nil
		}
		return err
	})
}

func (d *dryRun) addPage(decoder *rows.Decoder, p *rows.Page) error {
	decoder.SetPage(p, d.job.loader.now())
	for row := range p.IDs {
		var (
			reading *schema.Reading
			usage   *schema.Usage
			skip    error
		)
		if d.job.isUsage() {
			usage, skip = decoder.Usage(row)
		} else {
			reading, skip = decoder.Reading(row)
		}
		if !d.add(reading, usage, skip, func() string { return "ID " + p.Name(row) }) {
			return errEnoughRows
		}
	}
	return nil
}

func (d *dryRun) readFiles(ctx context.Context) error {
	j := d.job
	found, err := findFiles(ctx, j.files.pattern)
	if err != nil {
		return &rows.Fault{Key: "file", Message: err.Error()}
	}
	for _, f := range found {
		f.options = j.files.options
		err := d.readFile(ctx, f, len(found) > 1)
		if fault, ok := errors.AsType[*rows.Fault](err); ok && fault.Key == "columns" && d.rows == 0 && j.mapping.HasOwnNames() {
			return d.suggestJob(f)
		}
		if err != nil || d.hasEnough() {
			return err
		}
	}
	return nil
}

func (d *dryRun) readFile(ctx context.Context, f *foundFile, isOneOfMany bool) error {
	var (
		shared rows.SharedTimes
		pass   *rows.CSVRows
		name   string
	)
	if isOneOfMany {
		name = f.path + ", "
	}
	where := func() string { return fmt.Sprintf("%sline %d", name, pass.Line()) }
	err := d.job.readAll(ctx, f, true, func(row *rows.CSVRows) bool {
		if pass = row; row.Skip == nil && row.Reading != nil {
			shared.Add(row.Reading, row.Line())
		}
		return d.add(row.Reading, row.Usage, row.Skip, where)
	})
	if warning := shared.Warning(d.job.loader.rules.Zone); warning != "" {
		d.notes = append(d.notes, "In "+f.path+", "+warning+".")
	}
	if pass != nil && pass.FooterLine() > 0 {
		d.notes = append(d.notes, fmt.Sprintf("The lines of %s from %d on are a footer, and are left out.", f.path, pass.FooterLine()))
	}
	return err
}

func (d *dryRun) suggestJob(f *foundFile) (err error) {
	files := d.job.files
	pattern, _ := filepath.Abs(files.pattern) // findFiles has done the same
	d.suggestion, err = rows.SuggestJob(rows.CSVSpec{Name: f.path, Open: f.open, Encoding: f.options.Encoding}, [][2]string{
		{"file", pattern}, {"encoding", f.options.Encoding}, {"timezone", f.options.Timezone},
		{"time_format", f.options.TimeFormat}, {"decimal", f.options.Decimal},
	})
	return err
}

func (d *dryRun) print(out io.Writer, asJSON bool) error {
	j, zone := d.job, d.job.loader.rules.Zone
	if d.slots.shared > 0 {
		d.notes = append(d.notes, fmt.Sprintf("At least %d readings share a slot of %v with another of their series, and would displace it. "+
			"To keep them all, set readings.keep to all before the app is first used.", d.slots.shared, d.slots.layout.Slot))
	}
	if d.hasEnough() {
		d.notes = append(d.notes, "The rows after --max-rows were not read.")
	}
	if asJSON {
		return json.NewEncoder(out).Encode(struct {
			Job  string `json:"job"`
			Rows int64  `json:"rows"`
			rows.PreviewSummary
			Notes      []string `json:"notes,omitempty"`
			Suggestion string   `json:"suggested_job,omitempty"`
		}{j.name, d.rows, d.preview.Summary(zone), d.notes, d.suggestion})
	}
	if d.suggestion != "" {
		_, err := io.WriteString(out, d.suggestion)
		return err
	}
	_, err := fmt.Fprintf(out, "%s: %d rows read, and nothing written\n", j.name, d.rows)
	if err = errors.Join(err, d.preview.Print(out, zone)); err == nil && len(d.notes) > 0 {
		_, err = fmt.Fprintln(out, strings.Join(d.notes, "\n"))
	}
	return err
}

// slotCheck counts the readings that would displace the one before them in their series.
type slotCheck struct {
	layout *format.Layout
	last   map[[3]string]int64 // the time of each series' last reading
	shared int64
}

const maxCheckedSeries = 10_000

func (c *slotCheck) add(r *schema.Reading) {
	if c.layout.KeepAll {
		return
	}
	if c.last == nil {
		c.last = map[[3]string]int64{}
	}
	series := [3]string{string(r.Site), string(r.Meter), string(r.Address)}
	last, isKnown := c.last[series]
	if isKnown && last != r.Time && c.layout.SlotOf(last) == c.layout.SlotOf(r.Time) {
		c.shared++
	}
	if isKnown || len(c.last) < maxCheckedSeries {
		c.last[series] = r.Time
	}
}
