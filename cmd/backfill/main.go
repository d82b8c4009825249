// Command backfill loads history from SQL tables and CSV files into Redis, beside the live stream.
package main

import (
	"context"
	"log/slog"
	"math/big"
	"os"

	"golang.org/x/term"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

func main() {
	var (
		jobs    []string
		asJSON  bool
		dryRun  bool
		file    backfill.File
		loading backfill.RunOptions
		checks  backfill.VerifyOptions
	)
	program := app.NewCommand("backfill", "Loads history from SQL tables and CSV files into Redis, beside the live stream.\n"+
		"Exits 0 when done or stopped, 1 after a failure or with differences, and 2 for wrong flags or configuration.")
	configFile := program.String("config", "", "A YAML or .properties `FILE`. Without it, the defaults and the environment apply.")
	program.StringSliceVar(&jobs, "job", nil, "A `JOB` of backfill.jobs; repeat it for several. Default: every enabled job.")
	program.Switch(&asJSON, "json", "Print one line of JSON for each job.")

	run := program.Subcommand("run", "Load the rows that are new. This is the default command.\n"+
		"Its flags are --dry-run, --file, --start-id, --end-id, --max-rows, --max-time, --clear and --force.\n"+
		"backfill run --help also lists those that say how --file is read.")
	run.Switch(&dryRun, "dry-run", "Write nothing, and show what the rows would become. For a file with no mapping, print a job to start from.")
	run.FileFlags(&file)
	startID := run.String("start-id", "", "Load a readings job from this `ID` on, and leave its cursor alone.")
	endID := run.String("end-id", "", "Load a readings job up to this `ID`, and leave its cursor alone.")
	run.Int64Var(&loading.MaxRows, "max-rows", 0, "Stop each job after `N` new rows. Default: its max_rows.")
	run.DurationVar(&loading.MaxTime, "max-time", 0, "Stop each job after this `TIME`, such as 30m. Default: its max_time.")
	run.Switch(&loading.Clear, "clear", "Remove every reading that any backfill wrote, then load all readings jobs afresh.")
	run.Switch(&loading.Force, "force", "Load usage although the stream has counted uses from before the job's 'before', "+
		"although its file has moved or looks like a copy, although a file has uses from the time of another, or although the job was forgotten. "+
		"With --clear, also remove the readings of jobs that are no longer configured, and of files that are gone.")

	verify := program.Subcommand("verify", "Compare Redis with the rows of readings jobs, and exit 1 if any is missing or different.")
	verify.Int64Var(&checks.Sample, "sample", 0, "Check `N` random rows of each job. Default: all.")
	verify.Switch(&checks.Repair, "repair", "Write the rows that are missing or different. What the stream wrote stays.")
	verify.Switch(&checks.Extra, "extra", "Also count the backfilled readings that no job's row accounts for, and exit 1 if there are any.")
	verify.Switch(&checks.Prune, "prune", "Remove those readings. What the stream wrote stays.")
	verify.StringVar(&checks.From, "from", "", "Search for extra readings from this `DATE` or time on. Use it if old rows are archived.")
	verify.StringVar(&checks.To, "to", "", "Search for extra readings up to the end of this `DATE`, or before this time.")
	corrections := verify.String("corrections", "", "Write the rows that disagree with the stream to this `FILE`, as records to send.")

	program.Subcommand("schedule", "Stay up, run jobs on their cron, and serve /metrics on backfill.listen.")
	program.Subcommand("status", "Show each job's cursor and recent runs.")
	program.Subcommand("forget", "Drop the cursor, claims and caveats of each --job, and keep what it loaded. The job need not be configured.")

	command := program.ParseArgs()
	loading.Jobs, checks.Jobs = jobs, jobs
	app.Main(func(ctx context.Context, log *slog.Logger) error {
		cfg, err := config.Load(*configFile, os.Environ())
		if err != nil {
			return err
		}
		b := app.Backfill{Config: cfg, Logger: log, Out: os.Stdout, JSON: asJSON, File: file}
		if term.IsTerminal(int(os.Stderr.Fd())) {
			b.UseTerminal(os.Stderr)
		}
		b.LimitMemory()
		switch command {
		case "verify":
			b.Corrections = *corrections
			return b.Verify(ctx, checks)
		case "schedule":
			return b.Schedule(ctx, jobs)
		case "forget":
			return b.Forget(ctx, jobs)
		case "status":
			return b.Status(ctx, jobs)
		}
		if loading.StartID, err = parseID("--start-id", *startID); err != nil {
			return err
		}
		if loading.EndID, err = parseID("--end-id", *endID); err != nil {
			return err
		}
		if dryRun {
			return b.DryRun(ctx, loading)
		}
		return b.Run(ctx, loading)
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
