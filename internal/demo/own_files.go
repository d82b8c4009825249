package demo

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/tidwall/gjson"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/backfill"
	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/demo/embedded"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

// shownRows is how many monthly figures are printed. The page has the rest.
const shownRows = 40

// OwnFiles are the user's CSV files, which the demo loads in place of generated data.
type OwnFiles struct {
	// File is as for backfill --file, but its Timezone is the app's.
	File backfill.File
	// ConfigFile has jobs that read files. Of its other keys, the demo takes only the zone,
	// earliest, and the types and tariffs, so it never reaches a server that the file names.
	ConfigFile string
	// Kind and Every are the type of every series, in place of readings.types.
	Kind, Every string
}

// Run loads the files, prints each month's consumption to out, and serves on listen until ctx ends.
func (o OwnFiles) Run(ctx context.Context, listen string, out io.Writer, log *slog.Logger) error {
	cfg, err := o.configure()
	if err != nil {
		return err
	}
	o.File.Timezone = ""
	loader := app.Backfill{Config: cfg, Logger: log, Out: out, File: o.File}
	found, err := survey(ctx, loader, out)
	if err != nil {
		return err
	}
	if found.hasReadings && len(cfg.Readings.Types) == 0 {
		return setting.Errorf("--kind", "is required, to say what the numbers mean: register for a meter's running total, "+
			"or interval, with --every, for the amount used in each interval")
	}
	listener, err := listenOnLoopback(listen)
	if err != nil {
		return err
	}
	defer func() { _ = listener.Close() }() // the consumer has closed it, unless we never got there
	broker, err := embedded.StartKafka()
	if err != nil {
		return err
	}
	defer broker.Close()
	redis, err := embedded.StartRedis()
	if err != nil {
		return err
	}
	defer redis.Close()
	loader.Config.Kafka.Brokers, loader.Config.Redis.Addrs = []string{broker.Addr()}, []string{redis.Addr()}
	if err := errors.Join(broker.CreateTopic(usageTopic, 1), broker.CreateTopic(readingsTopic, 1), loader.Run(ctx, backfill.RunOptions{})); err != nil {
		return err
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return app.Consumer{Config: loader.Config, Logger: log, Listener: listener}.Run(ctx) })
	group.Go(func() error {
		url := "http://" + listener.Addr().String()
		if err := awaitCaughtUp(ctx, url); err != nil {
			return err
		}
		return printFigures(ctx, out, url, found, o.assumptions(cfg.Timezone))
	})
	return group.Wait()
}

func (o OwnFiles) configure() (config.Config, error) {
	// The zone is set before the file is loaded, because loading gives it to the jobs that name none.
	flags := map[string]string{}
	if o.File.Timezone != "" {
		if _, err := calendar.Load(o.File.Timezone); err != nil {
			return config.Config{}, setting.Errorf("--timezone", "%w", err)
		}
		flags["timezone"] = o.File.Timezone
	}
	own, err := config.LoadWith(o.ConfigFile, flags, nil)
	if err != nil {
		return own, err
	}
	cfg := config.Default()
	cfg.Redis.Shards, cfg.Readings.Keep, cfg.Usage.RetentionDays = 2, "all", 0
	cfg.Usage.Topics, cfg.Readings.Topics = []string{usageTopic}, []string{readingsTopic}
	cfg.Timezone, cfg.Earliest = own.Timezone, own.Earliest
	cfg.Readings.Types, cfg.Readings.Tariffs = own.Readings.Types, own.Readings.Tariffs
	if o.File.Path == "" {
		cfg.Backfill.Jobs = own.Backfill.Jobs
		maps.DeleteFunc(cfg.Backfill.Jobs, func(_ string, job backfill.Job) bool { return job.File == "" })
	}
	switch {
	case o.File.Path == "" && len(cfg.Backfill.Jobs) == 0:
		return cfg, setting.Errorf("--file", "is required, unless --config has a job that reads a file")
	case o.Kind == consumption.Interval && o.Every == "":
		return cfg, setting.Errorf("--every", "is required with --kind interval: the time that one row covers, such as 15m or 1d")
	case o.Kind+o.Every != "":
		cfg.Readings.Types = map[string]consumption.Type{"own": {Meters: []string{"*"}, Kind: o.Kind, Every: o.Every}}
	}
	err = cfg.Validate()
	if wrong, ok := errors.AsType[*setting.Error](err); ok && strings.HasPrefix(wrong.Key, "readings.types.own.") {
		wrong.Key = "--" + strings.TrimPrefix(wrong.Key, "readings.types.own.")
	}
	return cfg, err
}

// assumptions states the settings that shift the figures if they are wrong, and that no file can confirm.
func (o OwnFiles) assumptions(zone string) string {
	text := "\nThe months are those of the zone " + zone + ". For another zone, give --timezone.\n"
	if o.Kind == consumption.Interval {
		text += "Each row's time is taken as the start of its interval. If it is the end, replace --kind with a type in --config that has stamp: end.\n"
	} else if o.Kind != "" && o.Every == "" {
		text += "The meters are taken to report daily, so a reading near midnight counts as taken at midnight. If they report more often, give --every.\n"
	}
	return text
}

// contents is what the files hold.
type contents struct {
	hasReadings      bool
	firstDay, endDay string // of the readings
}

// survey makes a dry run. If a file needs a job, it prints one and fails.
func survey(ctx context.Context, loader app.Backfill, out io.Writer) (found contents, err error) {
	var lines bytes.Buffer
	loader.Out, loader.JSON = &lines, true
	if err := loader.DryRun(ctx, backfill.RunOptions{}); err != nil {
		return found, err
	}
	for line := range bytes.Lines(lines.Bytes()) {
		job := gjson.ParseBytes(line)
		if suggestion := job.Get("suggested_job").Str; suggestion != "" {
			_, err := io.WriteString(out, suggestion)
			return found, errors.Join(err, setting.Errorf("--file", "needs a job: save the one above as job.yaml, and give --config job.yaml in place of --file"))
		}
		if first := job.Get("first.0"); first.Exists() && !first.Get("category").Exists() {
			from, until := job.Get("from").Str[:len(time.DateOnly)], job.Get("until").Str[:len(time.DateOnly)]
			found = contents{true, min(from, cmp.Or(found.firstDay, from)), max(until, found.endDay)}
		}
	}
	return found, nil
}

func printFigures(ctx context.Context, out io.Writer, url string, found contents, assumptions string) error {
	var text bytes.Buffer
	if found.hasReadings {
		// The range has whole months, so that one which the files only touch shows as partial.
		end, _ := time.Parse(time.DateOnly, found.endDay) // the dry run wrote it
		query := fmt.Sprintf("%s/v1/consumption?from=%s-01&to=%s&step=month", url, found.firstDay[:len("2006-01")], end.AddDate(0, 0, 1-end.Day()).AddDate(0, 1, -1).Format(time.DateOnly))
		reply, err := getJSON(ctx, query)
		if err != nil {
			return err
		}
		text.WriteString(assumptions)
		printMonths(&text, reply)
		fmt.Fprintf(&text, "\nAll of it, for a spreadsheet:\n  curl '%s&format=csv'\n", query)
	}
	fmt.Fprintf(&text, "\nThe page is at %s/. Nothing is kept. Press Ctrl-C to stop.\n", url)
	_, err := out.Write(text.Bytes())
	return err
}

func printMonths(text *bytes.Buffer, reply gjson.Result) {
	table, rows := tabwriter.NewWriter(text, 0, 0, 2, ' ', 0), reply.Get("rows").Array()
	_, _ = fmt.Fprintln(table, "\nseries\tmonth\tused\tstatus") // a buffer cannot fail
	for _, row := range rows[:min(len(rows), shownRows)] {
		var name []string
		for _, part := range row.Get("[site,meter,address,field]").Array() {
			if part.Str != "" {
				name = append(name, part.Str)
			}
		}
		used := strings.TrimSpace(strings.Replace(row.Get("value").Raw, "null", "-", 1) + " " + row.Get("unit").Str)
		_, _ = fmt.Fprintf(table, "%q\t%.7s\t%s\t%s\n", strings.Join(name, " "), row.Get("from").Str, used, row.Get("status").Str)
	}
	_ = table.Flush()
	if len(rows) > shownRows || reply.Get("next").Str != "" {
		text.WriteString("and more\n")
	}
	for _, message := range reply.Get("caveats.#.message").Array() {
		fmt.Fprintln(text, "Caveat:", message.Str)
	}
}

func getJSON(ctx context.Context, url string) (gjson.Result, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return gjson.Result{}, err
	}
	reply, err := (&http.Client{Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return gjson.Result{}, err
	}
	defer func() { _ = reply.Body.Close() }() // it has been read
	body, err := io.ReadAll(reply.Body)
	if err == nil && reply.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", url, body)
	}
	return gjson.ParseBytes(body), err
}
