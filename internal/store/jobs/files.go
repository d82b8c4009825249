package jobs

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// The jobs that read CSV files share two lists, one for readings and one for uses. A file's content
// is added to its list before any of its rows is written, and keeps its number for ever. A row's ID
// is made of that number and the row's own, so one cursor says which files a job has loaded.

// rowsPerFile is a power of ten, so that people can read an ID.
const rowsPerFile = 1_000_000_000_000

// FileRowID returns the ID of a row, from 1, of the file that has this number.
func FileRowID(file int, row int64) rowid.ID { return rowid.Signed(int64(file)*rowsPerFile + row) }

// SplitFileRowID is the inverse of FileRowID. It returns zeros for an ID below 1.
func SplitFileRowID(id rowid.ID) (file int, row int64) {
	if id.Less(rowid.Signed(1)) {
		return 0, 0
	}
	return int(id.Int64() / rowsPerFile), id.Int64() % rowsPerFile
}

// FileState says why a job no longer reads a file. It is empty while the job does.
type FileState string

// The states of a file.
const (
	// Dropped says that Redis holds none of the file's rows.
	Dropped FileState = "dropped"
	// Retired says that Redis may hold some of the file's rows, although no cursor says so.
	Retired FileState = "retired"
	// Counted says that Redis holds all of the file's uses, and that its job was forgotten.
	Counted FileState = "counted"
)

// FileOptions are the settings that can differ between the files of one job.
type FileOptions struct {
	Encoding   string `json:"encoding,omitempty"`
	TimeFormat string `json:"time_format,omitempty"`
	Decimal    string `json:"decimal,omitempty"`
	Timezone   string `json:"timezone,omitempty"`
	Category   string `json:"category,omitempty"`
}

// File is one content of a file, which a job has taken up.
type File struct {
	Number int       `json:"-"` // from 1
	Job    string    `json:"job"`
	State  FileState `json:"state,omitempty"`
	// Path is where the file was found. Sum is a checksum of its first Size bytes.
	Path    string      `json:"path"`
	Size    int64       `json:"size"`
	Sum     string      `json:"sum"`
	Options FileOptions `json:"options,omitzero"`
	// Rows and Rejected are known once Ended is set.
	Ended    bool  `json:"ended,omitempty"`
	Rows     int64 `json:"rows,omitempty"`
	Rejected int64 `json:"rejected,omitempty"`

	// FirstReading is a checksum of the series and time of a file's first reading, or empty.
	FirstReading string `json:"first_reading,omitempty"`
	// Corrects is the number of the content that the path had before, if this has its first reading too.
	Corrects int `json:"corrects,omitempty"`

	// The rest is for uses. Digest is a checksum of the records, however they are spelled.
	Digest string `json:"digest,omitempty"`
	// Extends is the number of a file that has the same first After rows. Those are not loaded again.
	Extends int   `json:"extends,omitempty"`
	After   int64 `json:"after,omitempty"`
	// Spans has each category's first and last time in the rows after those.
	Spans map[string][2]int64 `json:"spans,omitempty"`
	// Definition and Before are the job's when it took the file up.
	Definition string `json:"definition,omitempty"`
	Before     string `json:"before,omitempty"`
}

// IDs returns the range that holds the file's rows.
func (f File) IDs() rowid.Range {
	if !f.Ended {
		f.Rows = rowsPerFile - 1
	}
	return rowid.Range{First: FileRowID(f.Number, f.After+1), Last: FileRowID(f.Number, f.Rows)}
}

// filesKey is a hash of each File of one kind, in JSON, by its number.
func (l *Log) filesKey(kind string) string { return l.layout.App + ":#backfill-files:" + kind }

const filesPerCommand = 500

// Files returns a kind's list, in which the file with the number n is at n-1. A file that Redis has lost has no Job.
func (l *Log) Files(ctx context.Context, kind string) ([]File, error) {
	var files []File
	for first := 1; len(files) == first-1; first += filesPerCommand {
		numbers := make([]string, filesPerCommand)
		for i := range numbers {
			numbers[i] = strconv.Itoa(first + i)
		}
		texts, err := l.client.HMGet(ctx, l.filesKey(kind), numbers...).Result()
		if err != nil {
			return nil, err
		}
		for i, value := range texts {
			text, found := value.(string)
			for found && len(files) < first+i {
				files = append(files, File{Number: len(files) + 1})
			}
			if !found {
				continue
			}
			if err := json.Unmarshal([]byte(text), &files[first+i-1]); err != nil {
				return nil, fmt.Errorf("reading %q: %w", l.filesKey(kind), err)
			}
		}
	}
	return files, nil
}

// addFilesScript takes pairs of a number and a file. It stops at a number that holds something else.
var addFilesScript = redis.NewScript(`
for i = 1, #ARGV, 2 do
  local stored = redis.call('HGET', KEYS[1], ARGV[i])
  if stored and stored ~= ARGV[i + 1] then return 0 end
  redis.call('HSET', KEYS[1], ARGV[i], ARGV[i + 1])
end
return 1`)

// AddFiles adds files in order. It returns ledger.ErrMoved if another run has taken one of their numbers.
func (l *Log) AddFiles(ctx context.Context, kind string, files []File) error {
	for part := range slices.Chunk(files, filesPerCommand) {
		added, err := addFilesScript.Run(ctx, l.client, []string{l.filesKey(kind)}, fileFields(part)...).Bool()
		if err != nil {
			return err
		}
		if !added {
			return ledger.ErrMoved
		}
	}
	return nil
}

// UpdateFiles stores what has been learned about files of the list.
func (l *Log) UpdateFiles(ctx context.Context, kind string, files []File) error {
	for part := range slices.Chunk(files, filesPerCommand) {
		if err := l.client.HSet(ctx, l.filesKey(kind), fileFields(part)...).Err(); err != nil {
			return err
		}
	}
	return nil
}

func fileFields(files []File) (fields []any) {
	for _, f := range files {
		text, _ := json.Marshal(f) // text and integers cannot fail
		fields = append(fields, f.Number, text)
	}
	return fields
}
