// Command backfill loads history from SQL tables into Redis, beside the live stream.
package main

import (
	"context"
	"log/slog"
	"math/big"
	"os"
	"time"

	"golang.org/x/term"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/rowid"
	"github.com/tallymeter/tallymeter/internal/setting"
)

var flags struct {
	Config string   `placeholder:"F" help:"YAML or .properties file. Without it, the defaults and the environment apply."`
	Job    []string `placeholder:"J" help:"A job of backfill.jobs; repeat it for several. Default: every enabled job."`
	JSON   bool     `name:"json" help:"Print one line of JSON for each job."`

	Run struct {
		StartID string        `name:"start-id" placeholder:"ID" help:"Load a readings job from this ID on, and leave its cursor alone."`
		EndID   string        `name:"end-id" placeholder:"ID" help:"Load a readings job up to this ID, and leave its cursor alone."`
		MaxRows int64         `placeholder:"N" help:"Stop each job after N new rows. Default: its max_rows."`
		MaxTime time.Duration `placeholder:"30m" help:"Stop each job after this long. Default: its max_time."`
		Clear   bool          `help:"Remove every reading that any backfill wrote, then load all readings jobs afresh."`
		Force   bool          `help:"Load usage although the stream has counted uses from before the job's 'before', although its file has moved or looks like a copy, or although the job was forgotten. With --clear, also remove the readings of jobs that are no longer configured."`
	} `cmd:"" default:"withargs" help:"Load the rows that are new. This is the default command; 'backfill run --help' lists --start-id, --end-id, --max-rows, --max-time, --clear and --force."`
	Verify struct {
		Sample int64 `placeholder:"N" help:"Check N random rows of each job. Default: all."`
		Repair bool  `help:"Write the rows that are missing or different. What the stream wrote stays."`
	} `cmd:"" help:"Compare Redis with the rows of readings jobs, and exit 1 if any is missing or different."`
	Schedule struct{} `cmd:"" help:"Stay up, run jobs on their cron, and serve /metrics on backfill.listen."`
	Status   struct{} `cmd:"" help:"Show each job's cursor and recent runs."`
	Forget   struct{} `cmd:"" help:"Drop the cursor, claims and caveats of each --job, and keep what it loaded. The job need not be configured."`
}

func main() {
	command := app.Parse(&flags, "backfill", "Loads history from SQL tables into Redis, beside the live stream. "+
		"Exits 0 when done or stopped, 1 after a failure or with differences, and 2 for wrong flags or configuration.").Command()
	app.Main(func(ctx context.Context, log *slog.Logger) error {
		cfg, err := config.Load(flags.Config, os.Environ())
		if err != nil {
			return err
		}
		b := app.Backfill{Config: cfg, Logger: log, Out: os.Stdout, JSON: flags.JSON}
		if term.IsTerminal(int(os.Stderr.Fd())) {
			b.UseTerminal(os.Stderr)
		}
		b.LimitMemory()
		switch command {
		case "verify":
			return b.Verify(ctx, backfill.VerifyOptions{Jobs: flags.Job, Sample: flags.Verify.Sample, Repair: flags.Verify.Repair})
		case "schedule":
			return b.Schedule(ctx, flags.Job)
		case "forget":
			return b.Forget(ctx, flags.Job)
		case "status":
			return b.Status(ctx, flags.Job)
		}
		f := flags.Run
		options := backfill.RunOptions{Jobs: flags.Job, MaxRows: f.MaxRows, MaxTime: f.MaxTime, Clear: f.Clear, Force: f.Force}
		if options.StartID, err = parseID("--start-id", f.StartID); err != nil {
			return err
		}
		if options.EndID, err = parseID("--end-id", f.EndID); err != nil {
			return err
		}
		return b.Run(ctx, options)
	})
}

// parseID is decimal, where big.Int's own parser would take 010 for 8.
func parseID(flag, text string) (*big.Int, error) {
	if text == "" {
		return nil, nil
	}
	id, ok := rowid.Parse(text)
	if !ok {
		return nil, setting.Errorf(flag, "%q is not a signed or unsigned 64-bit integer", text)
	}
	return id.Big(), nil
}
