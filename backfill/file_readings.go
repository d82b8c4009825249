package backfill

import (
	"compress/gzip"
	"context"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/schema"
)

// A new file of readings is simply loaded after all others, so its readings win. New content at a
// known path is either a correction, or another export that was saved under the same name. Only
// a correction can stand in for the old content in a verify, or end the caveat about its rejected rows.

// addReadings lists a new file of readings.
func (p *filePlan) addReadings(ctx context.Context, f *foundFile) error {
	// An old file that has only been compressed must not overwrite the corrections that followed it.
	for _, sum := range []string{f.sum, p.plainSum(ctx, f)} {
		if listed := p.findBySum(f, sum); listed != nil {
			p.hold(*listed, f)
			return nil
		}
	}
	var listed, previous jobs.File
	for _, other := range p.list {
		if other.Job == p.job.name && other.Path == f.path && other.State != jobs.Dropped {
			previous = other
		}
	}
	isCorrection := previous.FirstReading == ""
	err := p.job.readAll(ctx, f, false, func(row *rows.CSVRows) bool {
		if row.Skip != nil {
			return true
		}
		sum := placeSum(row.Reading)
		if listed.FirstReading == "" {
			listed.FirstReading = sum
		}
		isCorrection = isCorrection || sum == previous.FirstReading
		return !isCorrection
	})
	if isCorrection {
		listed.Corrects = previous.Number
	}
	p.add(f, listed)
	return err
}

// placeSum is a checksum of a reading's series and time. Redis must not keep the name, which may be erased.
func placeSum(r *schema.Reading) string {
	return fmt.Sprintf("%016x", xxhash.Sum64(fmt.Appendf(nil, "%s\xff%s\xff%s\xff%d", r.Site, r.Meter, r.Address, r.Time)))
}

// plainSum returns the checksum that a gzipped file had before, if the job knows a plain file by that name.
func (p *filePlan) plainSum(ctx context.Context, f *foundFile) string {
	name, isPacked := strings.CutSuffix(f.path, ".gz")
	if !isPacked || !slices.ContainsFunc(p.list, func(listed jobs.File) bool { return listed.Path == name && p.isActive(listed) }) {
		return f.sum
	}
	file, err := os.Open(f.path)
	if err != nil {
		return f.sum // reading its rows will say why
	}
	defer func() { _ = file.Close() }() // it was only read
	plain, err := gzip.NewReader(file)
	if err != nil {
		return f.sum
	}
	sum, _ := checksumOf(ctx, plain)
	return sum
}

// isCorrected reports whether accept takes a later file of the job that has the same bytes as old,
// or that corrects it, directly or through others.
func (p *filePlan) isCorrected(old jobs.File, accept func(jobs.File) bool) bool {
	numbers, sums := map[int]bool{old.Number: true}, map[string]bool{old.Sum: true}
	for _, later := range p.list[old.Number:] {
		if later.Job != old.Job || !numbers[later.Corrects] && !sums[later.Sum] {
			continue
		}
		if accept(later) {
			return true
		}
		numbers[later.Number], sums[later.Sum] = true, true
	}
	return false
}

// missing returns the files whose readings Redis may hold, and that are neither present nor corrected.
func (p *filePlan) missing() (paths []string) {
	isPresent := func(f jobs.File) bool { return p.holders[f.Number] != nil }
	for _, listed := range p.list {
		if listed.Job != p.job.name || listed.State == jobs.Dropped || listed.IDs().Empty() || isPresent(listed) || p.isCorrected(listed, isPresent) {
			continue
		}
		if p.isReplaced(listed, nil) {
			listed.Path = "an earlier content of " + listed.Path
		}
		paths = append(paths, listed.Path)
	}
	return paths
}
