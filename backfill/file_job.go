package backfill

import (
	"context"
	"errors"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
	"github.com/tallymeter/tallymeter/internal/store/jobs"
	"github.com/tallymeter/tallymeter/schema"
)

// The names of the jobs that AddFile adds.
const (
	FileReadingsJob = "file-readings"
	FileUsageJob    = "file-usage"
)

// File is a CSV file, or a pattern of them, whose header has the records' own field names. It is
// the flag --file with those that go with it. Only Path is required, and Job documents the rest.
type File struct {
	Path                                            string
	Encoding, TimeFormat, Decimal, Timezone, Before string
	// Category is that of all uses in the file. Default: the column category, else config.
	Category string
}

// fileSettings is what a job that reads files has besides its mapping.
type fileSettings struct {
	// pattern is empty for a job that only reads the files which it has taken up before.
	pattern string
	// options are kept out of the job's definition, so that one which a new file needs does not void the cursor.
	options jobs.FileOptions
	// byFlags says that the job is not configured, so that messages name flags.
	byFlags bool
}

// validateFile checks the keys of a job that reads files.
func (j Job) validateFile(name string) error {
	if err := csvfile.CheckEncoding(j.Encoding); err != nil {
		return setting.Errorf("backfill.jobs."+name+".encoding", "%w", err)
	}
	const forTables = "is for a table, and does not go with file"
	err := firstFault(name, []jobFault{
		{j.DSN != "", "dsn", forTables},
		{j.Table != "", "table", forTables},
		{j.Where != "", "where", forTables + ": choose rows with only"},
		{j.StartID != nil, "start_id", forTables},
		{j.EndID != nil, "end_id", forTables},
		{j.Columns.Updated != "", "columns.updated", forTables + ", which is loaded again whenever it changes"},
	})
	if err != nil {
		return err
	}
	if m := j.rowMapping(); len(m.Selected()) == len(m.Only) {
		// The header will name the columns. These stand in for them, so that the other keys are checked.
		j.Columns = Columns{Time: "time"}
		if j.Kind == "usage" {
			j.Columns.Key = unlessConstant(j, "key")
		} else {
			j.Columns.Site, j.Columns.Value = unlessConstant(j, "site"), unlessConstant(j, "value")
		}
	}
	return j.validateMapping(name)
}

func unlessConstant(j Job, field string) string {
	if _, isConstant := j.Constants[field]; isConstant {
		return ""
	}
	return field
}

// addFileJob adds a job whose rows come from files, which can only be read in order.
func (l *Loader) addFileJob(name string, settings Job, files fileSettings) error {
	files.options.Encoding, files.options.TimeFormat, files.options.Decimal = settings.Encoding, settings.TimeFormat, settings.Decimal
	settings.TimeFormat, settings.Decimal = "", ""
	settings.Workers, settings.LowPower.Workers, settings.OverlapRows, settings.VerifyAfterError = 1, 1, 0, false
	if err := l.addJob(name, settings, openFiles); err != nil {
		return err
	}
	l.jobs[name].files = &files
	return nil
}

// AddFile adds the job that loads f, and returns its name. That is FileUsageJob if the header has the
// column key, and otherwise FileReadingsJob. Like Add, it is not safe for concurrent use.
func (l *Loader) AddFile(ctx context.Context, f File) (name string, err error) {
	if err := f.validate(); err != nil {
		return "", err
	}
	settings, name := DefaultJob(), FileReadingsJob
	settings.File, settings.Encoding, settings.TimeFormat, settings.Decimal, settings.Before = f.Path, f.Encoding, f.TimeFormat, f.Decimal, f.Before
	if usage, hasCategory, err := f.readHeader(ctx); err != nil {
		return "", err
	} else if usage {
		settings.Kind, name = "usage", FileUsageJob
		if err := f.checkCategoryIsKnown(); err != nil && !hasCategory {
			return "", err
		}
	} else if f.Category != "" {
		return "", setting.Errorf("--category", "is for uses, and the file has no column key")
	}
	if l.jobs[name] != nil {
		return "", setting.Errorf("--file", "needs the name %q for its job, and backfill.jobs has a job of that name: rename it", name)
	}
	return name, l.addFileJob(name, settings, fileSettings{f.Path, jobs.FileOptions{Timezone: f.Timezone, Category: f.Category}, true})
}

func (f File) validate() error {
	var zoneErr, beforeErr, categoryErr, decimalErr error
	if f.Timezone != "" {
		_, zoneErr = calendar.Load(f.Timezone)
	}
	if f.Before != "" {
		_, beforeErr = schema.ParseTime(f.Before, time.UTC)
	}
	if f.Category != "" {
		categoryErr = schema.CheckCategory(f.Category)
	}
	if !slices.Contains([]string{"", ".", ","}, f.Decimal) {
		decimalErr = errors.New(`must be "." or ","`)
	}
	_, formatErr := schema.NewTimeFormat(f.TimeFormat)
	for i, err := range []error{csvfile.CheckEncoding(f.Encoding), formatErr, decimalErr, zoneErr, beforeErr, categoryErr} {
		if err != nil {
			return setting.Errorf([]string{"--encoding", "--time-format", "--decimal", "--timezone", "--before", "--category"}[i], "%w", err)
		}
	}
	return nil
}

// dailyExport matches the name that the product gives a category's daily counts, which have no column for it.
var dailyExport = regexp.MustCompile(`^(.+)-daily\b`)

func (f File) checkCategoryIsKnown() error {
	name := dailyExport.FindStringSubmatch(filepath.Base(f.Path))
	if f.Category == "" && name != nil && name[1] != schema.DefaultCategory {
		return setting.Errorf("--category", "is required, since the file is named like the daily counts of the category %q, and its uses would go to %q", name[1], schema.DefaultCategory)
	}
	return nil
}

// readHeader looks at the header of the first file.
func (f File) readHeader(ctx context.Context) (holdsUses, hasCategory bool, err error) {
	found, err := findFiles(ctx, f.Path)
	if err != nil {
		return false, false, setting.Errorf("--file", "%w", err)
	}
	reader, err := csvfile.Open(found[0].path, csvfile.Options{Encoding: f.Encoding, Names: []string{"key", "time", "date", "value"}})
	if err != nil {
		return false, false, flagRefusal(rows.CSVFault(found[0].path, err))
	}
	defer reader.Close()
	has := func(name string) bool {
		at, twice := reader.Column(name)
		return at >= 0 || twice != nil
	}
	return has("key") && (!has("value") || !has("site") && !has("meter") && !has("address")), has("category"), nil
}

// AddLoadedFiles adds the jobs of AddFile that Redis knows and that l lacks. They can then go on with
// their files, or be verified. Like Add, it is not safe for concurrent use.
func (l *Loader) AddLoadedFiles(ctx context.Context) error {
	for kind, name := range map[string]string{"readings": FileReadingsJob, "usage": FileUsageJob} {
		list, err := l.store.Jobs.Files(ctx, kind)
		if err != nil {
			return err
		}
		list = slices.DeleteFunc(list, func(f jobs.File) bool { return f.Job != name || f.State != "" })
		if len(list) == 0 || l.jobs[name] != nil {
			continue
		}
		settings := DefaultJob()
		settings.Kind, settings.Before = kind, list[len(list)-1].Before
		if err := l.addFileJob(name, settings, fileSettings{byFlags: true}); err != nil {
			return err
		}
	}
	return nil
}

// flagRefusal returns a Fault under the name of the flag that mends it, and any other error as it is.
func flagRefusal(err error) error {
	fault, ok := errors.AsType[*rows.Fault](err)
	if !ok {
		return err
	}
	return setting.Errorf(flagOf(fault.Key), "%s", fault.Message)
}

func flagOf(key string) string {
	if slices.Contains([]string{"encoding", "time_format", "decimal", "timezone", "before"}, key) {
		return "--" + strings.ReplaceAll(key, "_", "-")
	}
	return "--file"
}

// mappingFor returns the job's mapping for a file that is read with these options.
func (j *job) mappingFor(options jobs.FileOptions) (m rows.Mapping, err error) {
	m = j.mapping
	m.TimeFormat, m.Decimal = options.TimeFormat, options.Decimal
	if options.Category != "" {
		m.Constants = map[string]string{"category": options.Category}
	}
	if options.Timezone != "" {
		m.Zone, err = time.LoadLocation(options.Timezone)
	}
	return m, err
}
