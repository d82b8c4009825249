package backfill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/tallymeter/tallymeter/internal/config/keyfile"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/schema"
)

// fileSource is a job's files as one table, in the order in which the job took them up.
// internal/store/jobs/files.go says how their rows get IDs.
type fileSource struct {
	job   *job
	found []*foundFile
	// loading says that a run reads the source, so that its plan is stored. force is that run's.
	loading, force bool

	mu   sync.Mutex // verify may begin a second scan while the first reads ahead
	plan *filePlan
	pass *filePass

	bytesDone, bytesToDo atomic.Int64
}

// filePass is the reading of one listed file.
type filePass struct {
	number   int
	file     *foundFile
	rows     *rows.CSVRows
	rejected int64
	shared   rows.SharedTimes
}

// openFiles finds the files that match the job's pattern.
func openFiles(ctx context.Context, j *job) (_ rows.Source, err error) {
	s := &fileSource{job: j}
	if j.files.pattern != "" {
		if s.found, err = findFiles(ctx, j.files.pattern); errors.Is(err, keyfile.ErrNoMatch) {
			err = nil // loaded files may have been moved away
		}
	}
	for i := 0; i < len(s.found) && err == nil; i++ {
		s.found[i].options = j.files.options
		s.found[i].sum, err = s.found[i].checksum(ctx)
	}
	if ctx.Err() != nil {
		return nil, ctx.Err()
	} else if err != nil {
		return nil, &rows.Fault{Key: "file", Message: err.Error()}
	}
	return s, nil
}

// makePlan compares the files with the list in Redis.
func (s *fileSource) makePlan(ctx context.Context) error {
	plan, err := s.job.planFiles(ctx, s.found, s.Describe(), s.force, !s.loading)
	if err == nil {
		s.plan = plan
	}
	return err
}

func (s *fileSource) Describe() rows.Description {
	about := rows.Description{Identity: "the files of the job " + s.job.name, ForwardOnly: true}
	if s.plan != nil && !s.loading {
		about.Missing = s.plan.missing()
	}
	return about
}

// Bounds begins each attempt of a run. It makes the plan anew, since Redis may have gone back in
// time or another run may have taken up files, and stores it before any row is read.
func (s *fileSource) Bounds(ctx context.Context) (rowid.Range, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.loading {
		s.endPass()
		if err := s.makePlan(ctx); err != nil {
			return rowid.Range{}, err
		}
		if err := s.plan.commit(ctx); err != nil {
			return rowid.Range{}, err
		}
	}
	ids, toDo := rowid.Range{First: rowid.Signed(1), Last: rowid.Higher(rowid.Signed(0), s.plan.highest)}, int64(0)
	for _, listed := range s.plan.list {
		if f := s.plan.holders[listed.Number]; f != nil && s.plan.isActive(listed) && !listed.IDs().Empty() {
			ids.Last = rowid.Higher(ids.Last, listed.IDs().Last)
			if !s.loading || !s.plan.isLoaded(listed) {
				toDo += f.size
			}
		}
	}
	s.bytesDone.Store(0)
	s.bytesToDo.Store(toDo)
	return ids, nil
}

// Back is never asked for, since a job that reads files has no overlap.
func (*fileSource) Back(_ context.Context, r rowid.Range, _ int64) (rowid.ID, error) {
	return r.First, nil
}

func (s *fileSource) Close() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.endPass()
	return nil
}

func (s *fileSource) endPass() {
	if s.pass != nil {
		s.pass.rows.Close()
		s.pass = nil
	}
}

func (s *fileSource) Read(ctx context.Context, r rowid.Range, limit int, p *rows.Page) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	first, _ := jobs.SplitFileRowID(r.First)
	for i := max(first, 1) - 1; i < len(s.plan.list) && len(p.IDs) < limit; i++ {
		listed := &s.plan.list[i]
		ids := listed.IDs().Within(r)
		if !s.plan.isActive(*listed) || s.plan.holders[listed.Number] == nil || ids.Empty() {
			continue
		}
		if err := s.readFile(ctx, listed, ids, limit, p); err != nil {
			s.endPass()
			return err
		}
	}
	return nil
}

// readFile adds rows of one file. A page begins with the last row of the page before, so a pass
// goes on if it has not left that row. Otherwise the file is read from its beginning.
func (s *fileSource) readFile(ctx context.Context, listed *jobs.File, ids rowid.Range, limit int, p *rows.Page) error {
	_, first := jobs.SplitFileRowID(ids.First)
	_, last := jobs.SplitFileRowID(ids.Last)
	if s.pass == nil || s.pass.number != listed.Number || s.pass.rows.Number > first {
		if err := s.beginPass(ctx, listed.Number); err != nil {
			return err
		}
	}
	pass, row := s.pass, s.pass.rows
	before := pass.file.bytesRead.Load()
	defer func() { s.bytesDone.Add(pass.file.bytesRead.Load() - before) }()
	for {
		if row.Number >= first {
			p.AddRow(jobs.FileRowID(listed.Number, row.Number), row)
			if len(p.IDs) == limit {
				return nil
			} else if listed.Ended && row.Number == listed.Rows {
				return s.endFile(ctx, listed)
			} else if row.Number == last {
				return nil
			}
		} else if row.Number%4096 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		if err := row.Next(ctx); errors.Is(err, io.EOF) {
			return s.endFile(ctx, listed)
		} else if err != nil {
			return err
		}
		if row.IsRejected() {
			pass.rejected++
			cause := rows.RejectionOf(row.Skip)
			row.Skip = &schema.Rejection{Reason: cause.Reason, Message: fmt.Sprintf("%s (%s, line %d)", cause.Message, pass.file.path, row.Line())}
		} else if row.Skip == nil && row.Reading != nil && s.loading {
			pass.shared.Add(row.Reading, row.Line())
		}
	}
}

func (s *fileSource) beginPass(ctx context.Context, number int) error {
	s.endPass()
	f := s.plan.holders[number]
	if err := f.checkUnchanged(ctx); err != nil {
		return err
	}
	file, err := s.job.survey(ctx, f)
	if err != nil {
		return err
	}
	pass, err := file.Rows(func(m rows.Mapping) (*rows.Decoder, error) {
		j := *s.job
		j.mapping = m
		return j.newDecoder(ctx)
	})
	if err == nil {
		s.pass = &filePass{number: number, file: f, rows: pass}
	}
	return err
}

// endFile stores a file's length before its last row is written, so that the cursor will show the file to be loaded.
func (s *fileSource) endFile(ctx context.Context, listed *jobs.File) error {
	j, pass := s.job, s.pass
	s.endPass()
	if err := pass.file.checkUnchanged(ctx); err != nil || !s.loading {
		return err
	}
	details := []any{"file", pass.file.path, "number", listed.Number, "rows", pass.rows.Number - listed.After}
	if line := pass.rows.FooterLine(); line > 0 {
		details = append(details, "footer_from_line", line)
	}
	j.logger.Info("read a file to its end", details...)
	if warning := pass.shared.Warning(j.loader.rules.Zone); warning != "" {
		j.logger.Warn(warning, "file", pass.file.path)
	}
	if j.isUsage() {
		return nil
	}
	ended := *listed
	ended.Ended, ended.Rows, ended.Rejected = true, pass.rows.Number, pass.rejected
	if err := j.loader.store.Jobs.UpdateFiles(ctx, j.settings.Kind, []jobs.File{ended}); err != nil {
		return err
	}
	*listed = ended
	return nil
}
