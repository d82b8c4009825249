package backfill

import (
	"context"
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/cespare/xxhash/v2"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// Uses add up, so a new file of them is compared with every file that any job has taken up. Rows
// are left out if the file begins with exactly the records of a listed one. If the rest has uses
// from the time of a listed file, it is refused, since nothing shows whether they are the same uses.

// usesScan is what a pass over a file of uses has found.
type usesScan struct {
	known  string // stands for the listed files that it was compared with
	listed jobs.File
}

// maxSpans bounds a listed file's size. Further categories share the span of anyCategory.
const maxSpans, anyCategory = 100, "*"

// checkListOfUses refuses a list that does not show what the job has counted.
func (p *filePlan) checkListOfUses(definition string) error {
	isLost := slices.ContainsFunc(p.list, func(f jobs.File) bool { return f.Job == "" })
	for _, position := range p.positions {
		if number, _ := jobs.SplitFileRowID(position.Cursor); number > 0 {
			isLost = isLost || p.list[number-1].Job != p.job.name || p.list[number-1].State == jobs.Dropped
		}
	}
	if isLost && !p.force {
		return &rows.Fault{Key: "file", Message: "the list of files in Redis does not show all that has been counted, because Redis lost a part of it " +
			"or a file was removed while another run read it. Leave only files that were never loaded, and say so once with --force, or load into a new app"}
	}
	for _, listed := range p.list {
		if p.isActive(listed) && !p.isBegun(listed) && listed.Definition != definition {
			p.setState(listed.Number, jobs.Dropped) // its rows are other records now
		}
	}
	p.definition = definition
	return nil
}

func (p *filePlan) addUses(ctx context.Context, f *foundFile) error {
	listed, err := p.scanUses(ctx, f)
	if err != nil {
		return err
	}
	if listed.Extends > 0 {
		known := p.list[listed.Extends-1]
		if err := p.checkIsCounted(ctx, known, f); err != nil {
			return err
		}
		if listed.After == listed.Rows {
			p.notes = append(p.notes, []any{"the file has the same uses as one that is already taken up, so it is left out", "file", f.path, "same_as", known.Path})
			p.hold(known, f)
			return nil
		}
		p.notes = append(p.notes, []any{"the file has grown, so only its new rows are counted", "file", f.path, "was", known.Path, "from_row", listed.After + 1})
	}
	for _, other := range p.list {
		if category, overlaps := overlapOf(listed, other, f.sum == other.Sum); overlaps && other.State != jobs.Dropped && !p.force {
			return p.refuseOverlap(f, other, category)
		}
	}
	if err := p.checkIsNotStreamed(ctx, listed, f); err != nil {
		return err
	}
	listed.Definition, listed.Before = p.definition, p.job.settings.Before
	p.add(f, listed)
	return nil
}

// scanUses reads a whole file, and finds the longest listed file with whose records it begins.
func (p *filePlan) scanUses(ctx context.Context, f *foundFile) (jobs.File, error) {
	byRows, known := map[int64][]jobs.File{}, xxhash.New()
	for _, listed := range p.list {
		if listed.State != jobs.Dropped && len(listed.Spans)+listed.Extends > 0 {
			byRows[listed.Rows] = append(byRows[listed.Rows], listed)
			_, _ = fmt.Fprint(known, listed.Number, listed.Digest) // a hash cannot fail
		}
	}
	if f.uses != nil && f.uses.known == sumOf(known) {
		return f.uses.listed, nil
	}
	listed, digest, record := jobs.File{Ended: true, Spans: map[string][2]int64{}}, xxhash.New(), []byte(nil)
	err := p.job.readAll(ctx, f, false, func(row *rows.CSVRows) bool {
		listed.Rows, record = row.Number, append(record[:0], 0)
		if u := row.Usage; row.Skip == nil {
			record = binary.AppendUvarint(binary.AppendVarint(append(record[:0], 1), u.Time), u.Uses[0].Count)
			for _, name := range [][]byte{u.Category, u.Uses[0].Key, u.Service, u.Env} {
				record = append(binary.AppendUvarint(record, uint64(len(name))), name...)
			}
			widenSpan(listed.Spans, u.Category, u.Time)
		} else if row.IsRejected() {
			record = append(record, rows.RejectionOf(row.Skip).Reason...)
			listed.Rejected++
		}
		_, _ = digest.Write(record)
		for _, other := range byRows[row.Number] {
			if other.Digest == sumOf(digest) {
				listed.Extends, listed.After, listed.Spans, listed.Rejected = other.Number, row.Number, map[string][2]int64{}, 0
			}
		}
		return true
	})
	if err != nil {
		return listed, err
	}
	listed.Digest = sumOf(digest)
	f.uses = &usesScan{sumOf(known), listed}
	return listed, f.checkUnchanged(ctx)
}

func sumOf(hash *xxhash.Digest) string { return fmt.Sprintf("%016x", hash.Sum64()) }

func widenSpan(spans map[string][2]int64, category []byte, time int64) {
	span, found := spans[string(category)]
	if !found && len(spans) >= maxSpans {
		category = []byte(anyCategory)
		span, found = spans[anyCategory]
	}
	if !found {
		spans[string(category)] = [2]int64{time, time}
	} else if time < span[0] || time > span[1] {
		spans[string(category)] = [2]int64{min(span[0], time), max(span[1], time)}
	}
}

// overlapOf returns a category of b in which both files may have the same uses. The same bytes
// may be the same uses at any time, since they can have been read in another zone.
func overlapOf(a, b jobs.File, sameBytes bool) (category string, overlaps bool) {
	for _, category := range slices.Sorted(maps.Keys(b.Spans)) {
		theirs := b.Spans[category]
		for name, ours := range a.Spans {
			if (name == category || name == anyCategory || category == anyCategory) && (sameBytes || ours[0] <= theirs[1] && theirs[0] <= ours[1]) {
				return category, true
			}
		}
	}
	return "", false
}

func (p *filePlan) refuseOverlap(f *foundFile, other jobs.File, category string) error {
	at := func(end int) string {
		return p.job.loader.store.Layout.Calendar.Time(other.Spans[category][end]).Format(time.RFC3339)
	}
	return &rows.Fault{Key: "file", Message: fmt.Sprintf("%s could count uses twice. The job %q has taken up %s, with uses of the category %q from %s to %s. "+
		"This file has uses of that time too, and is neither that file nor that file with rows added at its end. Keep only its rows that are new, "+
		"and if they differ from all that was counted, as another server's do, say so with --force", f.path, other.Job, other.Path, category, at(0), at(1))}
}

// checkIsNotStreamed refuses a file before it is listed, so that it does not hold up later ones.
// The run checks again as it writes.
func (p *filePlan) checkIsNotStreamed(ctx context.Context, listed jobs.File, f *foundFile) error {
	j := p.job
	streamed, err := j.loader.store.Usage.Streamed(ctx)
	for _, category := range slices.Sorted(maps.Keys(listed.Spans)) {
		if first, counted := streamed[category]; counted && max(first, listed.Spans[category][0]) < j.mapping.Cutoff && !p.force {
			return &rows.Fault{Key: "before", Message: fmt.Sprintf("the stream has already counted uses of the category %q from %s on, so those of %s could be counted twice: "+
				"set it to that time, or use --force if the file and the stream hold different uses",
				category, j.loader.store.Layout.Calendar.Time(first).Format(time.RFC3339Nano), f.path)}
		}
	}
	return err
}

// checkIsCounted refuses to leave out rows that another job, or a forgotten one, may not have counted in full.
func (p *filePlan) checkIsCounted(ctx context.Context, known jobs.File, f *foundFile) error {
	switch {
	case p.isActive(known) || known.State == jobs.Counted:
		return nil
	case known.State == jobs.Retired:
		return &rows.Fault{Key: "file", Message: fmt.Sprintf("%s has the uses of %s, which the job %q had partly counted when it was forgotten. "+
			"The rest cannot be told from that part: leave the file out, or load into a new app", f.path, known.Path, known.Job)}
	}
	positions, err := p.job.loader.readPositions(ctx, jobs.Source(known.Job))
	if err == nil && jobs.Lowest(positions).Cursor.Less(known.IDs().Last) {
		return &rows.Fault{Key: "file", Message: fmt.Sprintf("%s has the uses of %s, which the job %q has taken up and not finished: run that job to its end",
			f.path, known.Path, known.Job)}
	}
	return err
}
