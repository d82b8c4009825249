package app

import (
	"context"
	"fmt"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/redisconn"
)

// FileFlags adds --file, and the flags that say how that file is read.
func (c *Command) FileFlags(f *backfill.File) {
	c.StringVar(&f.Path, "file", "", "Load a CSV `FILE`, or a pattern of them, whose header has the records' own field names.")
	c.StringVar(&f.Encoding, "encoding", "", "The `ENCODING` of --file, such as windows-1252. Default: UTF-8.")
	c.StringVar(&f.TimeFormat, "time-format", "", "The strftime `PATTERN` of the times in --file, if its dates can be read in two ways.")
	c.StringVar(&f.Decimal, "decimal", "", "The decimal `MARK` of --file, if its numbers can be read in two ways.")
	c.StringVar(&f.Timezone, "timezone", "", "The `ZONE` of the times in --file that carry none. Default: the app's.")
	c.StringVar(&f.Category, "category", "", "The `CATEGORY` of the uses in --file. Default: its column category, else config.")
	c.StringVar(&f.Before, "before", "", "Leave the rows of --file from this `TIME` on to the stream.")
}

// chooseJobs adds the job of --file if there is one, and returns the names of the jobs to run.
func (b Backfill) chooseJobs(ctx context.Context, loader *backfill.Loader, named []string) ([]string, error) {
	switch {
	case b.File == backfill.File{}:
		return named, nil
	case b.File.Path == "":
		return nil, setting.Errorf("--file", "is required with --encoding, --time-format, --decimal, --timezone, --category and --before; a job has keys for them")
	case len(named) > 0:
		return nil, setting.Errorf("--file", "needs no job, so it does not go with --job")
	}
	name, err := loader.AddFile(ctx, b.File)
	return []string{name}, err
}

// DryRun shows what a run would make of the jobs' rows. It does not connect to Redis.
func (b Backfill) DryRun(ctx context.Context, options backfill.RunOptions) error {
	if options.Clear || options.StartID != nil || options.EndID != nil || options.MaxTime != 0 {
		return setting.Errorf("--dry-run", "does not go with --clear, --start-id, --end-id or --max-time; --max-rows shortens it")
	}
	client, err := redisconn.Open(b.Config.Redis)
	if err != nil {
		return err
	}
	defer func() { _ = client.Close() }() // it was never used
	loader, err := backfill.New(client, b.settings(b.Config.Redis.Format), b.Config.Backfill)
	if err != nil {
		return err
	}
	jobs, err := b.chooseJobs(ctx, loader, options.Jobs)
	if err != nil {
		return err
	}
	return loader.DryRun(ctx, b.Out, backfill.DryRunOptions{Jobs: jobs, MaxRows: options.MaxRows, JSON: b.JSON})
}

// describeLeftOut spells the rows that a run has left out without fault, or returns "".
func describeLeftOut(r backfill.Result) (text string) {
	if r.Blank > 0 {
		text += fmt.Sprintf(", %d blank", r.Blank)
	}
	if r.Filtered > 0 {
		text += fmt.Sprintf(", %d filtered", r.Filtered)
	}
	return text
}
