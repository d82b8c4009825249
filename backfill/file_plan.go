package backfill

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// filePlan matches the files that are present with the list in Redis. Making one writes nothing.
type filePlan struct {
	job   *job
	force bool
	// definition is that of a usage job.
	definition string

	positions       []jobs.Position
	lowest, highest rowid.ID
	// list has the files of all jobs of this kind. Those from stored on are new.
	list    []jobs.File
	stored  int
	changed []jobs.File
	// holders has a present file that holds the rows of a listed one, by number.
	holders map[int]*foundFile
	// notes are for the log, once the plan is carried out.
	notes    [][]any
	isStored bool
}

// planFiles gives each new file a number, and refuses one that is ambiguous or could count uses twice.
// With all, it looks for every listed file, and otherwise only for those that have rows left to load.
func (j *job) planFiles(ctx context.Context, found []*foundFile, about rows.Description, force, all bool) (*filePlan, error) {
	p := &filePlan{job: j, force: force, holders: map[int]*foundFile{}}
	if err := p.read(ctx, about); err != nil {
		return nil, err
	}
	if len(found) == 0 && j.files.pattern != "" {
		if !slices.ContainsFunc(p.list, func(f jobs.File) bool { return f.Job == j.name }) {
			return nil, &rows.Fault{Key: "file", Message: "no file matches " + j.files.pattern}
		}
		p.notes = append(p.notes, []any{"no file matches the job's pattern", "file", j.files.pattern})
	}
	var unknown []*foundFile
	for _, f := range found {
		if listed := p.findBySum(f, f.sum); listed != nil {
			p.hold(*listed, f)
		} else {
			unknown = append(unknown, f)
		}
	}
	for _, listed := range slices.Backward(p.list) {
		if p.isActive(listed) && p.holders[listed.Number] == nil && (all || !p.isLoaded(listed)) && (j.isUsage() || !p.isReplaced(listed, found)) {
			if f := findListed(ctx, listed); f != nil {
				p.hold(listed, f)
			}
		}
	}
	p.reviewUnbegun()
	add := p.addReadings
	if j.isUsage() {
		add = p.addUses
	}
	for _, f := range unknown {
		if err := add(ctx, f); err != nil {
			return nil, err
		}
	}
	return p, ctx.Err()
}

// read takes the positions first, since a file is listed before a cursor enters it.
func (p *filePlan) read(ctx context.Context, about rows.Description) (err error) {
	j := p.job
	if j.isUsage() {
		if _, err := j.readLedgers(ctx, jobs.Source(j.name), about); err != nil {
			return err
		}
	}
	if p.positions, err = j.loader.readPositions(ctx, jobs.Source(j.name)); err != nil {
		return err
	}
	for shard, position := range p.positions {
		if j.changedKey(position, j.definition(about)) != "" {
			p.positions[shard] = jobs.Position{Cursor: rowid.None}
		}
	}
	p.lowest, p.highest = jobs.Lowest(p.positions).Cursor, jobs.Highest(p.positions)
	if p.list, err = j.loader.store.Jobs.Files(ctx, j.settings.Kind); err != nil {
		return err
	}
	p.stored = len(p.list)
	for reached, _ := jobs.SplitFileRowID(p.highest); len(p.list) < reached; {
		p.list = append(p.list, jobs.File{Number: len(p.list) + 1})
	}
	if j.isUsage() {
		if err := p.checkListOfUses(j.definition(about)); err != nil {
			return err
		}
	}
	for i, listed := range p.list {
		if listed.Job == "" {
			p.list[i].Job, p.list[i].Path = j.name, "a file whose name Redis has lost"
			p.setState(listed.Number, jobs.Retired)
		}
	}
	return nil
}

func (p *filePlan) isActive(f jobs.File) bool { return f.Job == p.job.name && f.State == "" }

func (p *filePlan) isBegun(f jobs.File) bool { return !p.highest.Less(f.IDs().First) }

func (p *filePlan) isLoaded(f jobs.File) bool { return f.IDs().Empty() || !p.lowest.Less(f.IDs().Last) }

// isReplaced reports whether the path of a listed file has had other content since.
func (p *filePlan) isReplaced(listed jobs.File, found []*foundFile) bool {
	return slices.ContainsFunc(found, func(f *foundFile) bool { return f.path == listed.Path }) ||
		slices.ContainsFunc(p.list[listed.Number:], func(later jobs.File) bool { return later.Path == listed.Path && p.isActive(later) })
}

// findBySum returns the job's listed file that f need not be taken up again for, or nil.
func (p *filePlan) findBySum(f *foundFile, sum string) *jobs.File {
	j, isLatest := p.job, true
	for i := len(p.list) - 1; i >= 0; i-- {
		switch listed := &p.list[i]; {
		case !p.isActive(*listed):
		case listed.Sum == sum && listed.Options == f.options:
			// Whoever names one file of readings wants it to win over those that were loaded since.
			if !isLatest && !j.isUsage() && j.files.byFlags && !strings.Contains(j.files.pattern, "*") {
				return nil
			}
			return listed
		case listed.Sum == sum && len(listed.Spans) > 0 && listed.Options.Category == f.options.Category && p.isBegun(*listed):
			f.options, f.surveyed = listed.Options, nil // its uses stay counted as they were read then
			return listed
		case listed.Path == f.path && !j.isUsage():
			return nil // a correction has been taken back, so the old readings must be written again
		default:
			isLatest = false
		}
	}
	return nil
}

// hold notes that f has the rows of a listed file, and so those of the files that it extends.
func (p *filePlan) hold(listed jobs.File, f *foundFile) {
	if listed.Path != f.path && p.isLoaded(listed) && p.job.files.byFlags {
		p.notes = append(p.notes, []any{"the file has been loaded under another name", "file", f.path, "as", listed.Path})
	}
	for number := listed.Number; number > 0; number = p.list[number-1].Extends {
		p.holders[number] = f
	}
}

// reviewUnbegun gives up the files that are gone before any of their rows was written.
func (p *filePlan) reviewUnbegun() {
	for i, listed := range p.list {
		if !p.isActive(listed) || p.isBegun(listed) {
			continue
		}
		if p.holders[listed.Number] != nil && listed.Ended && !p.job.isUsage() {
			p.list[i].Ended = false // its rows were counted under settings that may have changed
			p.setState(listed.Number, listed.State)
		}
		if p.holders[listed.Number] != nil || p.isLoaded(listed) {
			continue
		}
		p.notes = append(p.notes, []any{"a file that the job had found is gone or has changed, and is left out", "file", listed.Path})
		if p.highest == rowid.None && !p.job.isUsage() {
			p.setState(listed.Number, jobs.Retired) // it may have been loaded under earlier settings
		} else {
			p.setState(listed.Number, jobs.Dropped)
		}
	}
}

func (p *filePlan) setState(number int, state jobs.FileState) {
	if p.list[number-1].State = state; number <= p.stored {
		p.changed = append(p.changed, p.list[number-1])
	}
}

func (p *filePlan) add(f *foundFile, listed jobs.File) {
	listed.Number, listed.Job, listed.Options = len(p.list)+1, p.job.name, f.options
	listed.Path, listed.Size, listed.Sum = f.path, f.size, f.sum
	p.list = append(p.list, listed)
	p.hold(listed, f)
}

// commit stores the plan, unless a file that is partly loaded cannot be finished.
func (p *filePlan) commit(ctx context.Context) error {
	j := p.job
	for _, listed := range p.list {
		if !p.isActive(listed) || p.holders[listed.Number] != nil || p.isLoaded(listed) {
			continue
		}
		if !p.isReplaced(listed, nil) || j.isUsage() {
			return &rows.Fault{Key: "file", Message: fmt.Sprintf("%s is only partly loaded, and is gone or has changed. "+
				"Put it back, or give up the rest of it with backfill forget --job %s", listed.Path, j.name)}
		}
		if !p.isCorrected(listed, p.isActive) {
			// The new content has other readings, so the rest of the old is lost.
			if err := p.noteLostRows(ctx, listed); err != nil {
				return err
			}
		}
		p.setState(listed.Number, jobs.Retired)
	}
	for _, note := range p.notes {
		j.logger.Info(note[0].(string), note[1:]...)
	}
	if err := j.loader.store.Jobs.UpdateFiles(ctx, j.settings.Kind, p.changed); err != nil {
		return err
	}
	err := j.loader.store.Jobs.AddFiles(ctx, j.settings.Kind, p.list[p.stored:])
	p.isStored = err == nil
	return err
}

func (p *filePlan) noteLostRows(ctx context.Context, listed jobs.File) error {
	j, ids := p.job, listed.IDs()
	j.logger.Warn("a file was replaced when it was only partly loaded", "file", listed.Path)
	lost := &jobs.LostRows{First: rowid.Higher(ids.First, p.lowest.Plus(1)).Big(), Last: ids.Last.Big(), Found: j.loader.now().UnixMilli()}
	return j.editOrigin(ctx, func(o *jobs.Origin) { o.LostRows = lost })
}
