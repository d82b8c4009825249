package backfill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cespare/xxhash/v2"

	"github.com/tallymeter/tallymeter/internal/config/keyfile"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
)

// foundFile is a file as it was when it was found. What is added to it later is left to the next run.
type foundFile struct {
	path string
	info fs.FileInfo
	size int64
	sum  string
	// options say how it is read.
	options jobs.FileOptions

	surveyed  *rows.CSVFile
	uses      *usesScan
	bytesRead atomic.Int64 // by the latest pass
}

// In a pattern only * is special.
var literalWildcards = strings.NewReplacer("[", "[[]", "?", "[?]")

// findFiles returns the files that match a pattern, in the order of their paths.
func findFiles(ctx context.Context, pattern string) ([]*foundFile, error) {
	pattern, err := filepath.Abs(pattern)
	if err != nil {
		return nil, err
	}
	matches, err := keyfile.Find(ctx, []string{literalWildcards.Replace(pattern)})
	if errors.Is(err, keyfile.ErrNoMatch) {
		return nil, fmt.Errorf("%w %s", keyfile.ErrNoMatch, pattern)
	}
	var found []*foundFile
	for _, match := range matches {
		found = append(found, &foundFile{path: match.Path, info: match.Info, size: match.Info.Size()})
	}
	return found, err
}

// findListed returns the file at a listed path if it still begins with the listed content, or else nil.
func findListed(ctx context.Context, listed jobs.File) *foundFile {
	info, err := os.Stat(listed.Path)
	if err != nil || !info.Mode().IsRegular() || info.Size() < listed.Size {
		return nil
	}
	f := &foundFile{path: listed.Path, info: info, size: listed.Size, options: listed.Options}
	if f.sum, err = f.checksum(ctx); err != nil || f.sum != listed.Sum {
		return nil
	}
	return f
}

// checksum reads the whole file, since its size and time do not prove that it is unchanged.
func (f *foundFile) checksum(ctx context.Context) (string, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return "", err
	}
	defer func() { _ = file.Close() }() // it was only read
	return checksumOf(ctx, io.LimitReader(file, f.size))
}

func checksumOf(ctx context.Context, content io.Reader) (string, error) {
	hash := xxhash.New()
	for ctx.Err() == nil {
		if _, err := io.CopyN(hash, content, 64<<20); errors.Is(err, io.EOF) {
			return fmt.Sprintf("%016x", hash.Sum64()), nil
		} else if err != nil {
			return "", err
		}
	}
	return "", ctx.Err()
}

// checkUnchanged fails if the bytes that were found are no longer there.
func (f *foundFile) checkUnchanged(ctx context.Context) error {
	info, err := os.Stat(f.path)
	if err == nil && keyfile.Same([]keyfile.File{{Info: info}}, []keyfile.File{{Info: f.info}}) {
		return nil
	}
	if sum, _ := f.checksum(ctx); sum == f.sum || ctx.Err() != nil {
		return ctx.Err()
	}
	return &rows.Fault{Key: "file", Message: f.path + " has changed or gone during the run; run again when it is complete"}
}

func (f *foundFile) open(options csvfile.Options) (*csvfile.Reader, error) {
	file, err := os.Open(f.path)
	if err != nil {
		return nil, errors.Unwrap(err) // the message names the file
	}
	return csvfile.NewFileReader(&filePart{file: file, found: f}, f.path, options)
}

// filePart reads a file up to the size that it had when it was found.
type filePart struct {
	file  *os.File
	found *foundFile
	at    int64
}

func (p *filePart) Read(buffer []byte) (int, error) {
	if p.at == p.found.size {
		return 0, io.EOF
	}
	n, err := p.file.Read(buffer[:min(int64(len(buffer)), p.found.size-p.at)])
	p.at += int64(n)
	p.found.bytesRead.Store(p.at)
	if errors.Is(err, io.EOF) {
		err = errors.New("the file has become shorter")
	}
	return n, err
}

func (p *filePart) Close() error { return p.file.Close() }

// survey finds out how the file is to be read, and refuses one that is ambiguous.
func (j *job) survey(ctx context.Context, f *foundFile) (*rows.CSVFile, error) {
	if f.surveyed != nil {
		return f.surveyed, nil
	}
	mapping, err := j.mappingFor(f.options)
	if err != nil {
		return nil, err
	}
	f.surveyed, err = rows.SurveyCSV(ctx, rows.CSVSpec{Name: f.path, Open: f.open, Encoding: f.options.Encoding, Mapping: mapping, Now: j.loader.now()})
	return f.surveyed, err
}

// readAll visits each row of a file, until visit returns false. It needs no Redis, so it ignores
// the retention that is stored there. Without cutoff, no row is left to the stream.
func (j *job) readAll(ctx context.Context, f *foundFile, cutoff bool, visit func(*rows.CSVRows) bool) error {
	file, err := j.survey(ctx, f)
	if err != nil {
		return err
	}
	pass, err := file.Rows(func(m rows.Mapping) (*rows.Decoder, error) {
		if !cutoff {
			m.Cutoff = math.MaxInt64
		}
		return rows.NewDecoder(m, j.loader.rules)
	})
	if err != nil {
		return err
	}
	defer pass.Close()
	for pass.Number%4096 != 0 || ctx.Err() == nil {
		if err := pass.Next(ctx); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil || !visit(pass) {
			return err
		}
	}
	return ctx.Err()
}
