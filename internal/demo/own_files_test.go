package demo

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/backfill"
)

// untilServing gathers what the demo prints, and stops it once it serves.
type untilServing struct {
	strings.Builder
	stop func()
}

func (u *untilServing) Write(text []byte) (int, error) {
	if strings.Contains(string(text), "Ctrl-C") {
		u.stop()
	}
	return u.Builder.Write(text)
}

func TestAUsersOwnFileLeadsToMonthlyFigures(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	save := func(name, text string) string {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return filepath.Join(dir, name)
	}
	run := func(own OwnFiles) (string, error) {
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		out := &untilServing{stop: cancel}
		err := own.Run(ctx, "127.0.0.1:0", out, slog.New(slog.NewTextHandler(t.Output(), nil)))
		return out.String(), err
	}
	export := save("water.csv", "Datum;Stand\n01.01.2024;100,5\n01.02.2024;110\n01.03.2024;112,25\n15.03.2024;120\n")
	job, err := run(OwnFiles{File: backfill.File{Path: export}, Kind: "register"})
	if !strings.Contains(fmt.Sprint(err), "--config job.yaml") {
		t.Fatalf("a file with no mapping gave %v", err)
	}
	own := OwnFiles{ConfigFile: save("job.yaml", job), File: backfill.File{Timezone: "Europe/Berlin"}}
	if _, err := run(own); !strings.Contains(fmt.Sprint(err), "--kind: is required") {
		t.Fatalf("readings of no kind gave %v", err)
	}
	own.Kind = "register"
	text, err := run(own)
	const want = `zone Europe/Berlin. For another zone, give --timezone. The meters are taken to report daily, ` +
		`so a reading near midnight counts as taken at midnight. If they report more often, give --every. series month used status ` +
		`"water" 2024-01 9.5 complete "water" 2024-02 2.25 complete "water" 2024-03 7.75 partial All of it`
	if err != nil && !errors.Is(err, context.Canceled) || !strings.Contains(strings.Join(strings.Fields(text), " "), want) {
		t.Fatalf("the demo ended with %v, and printed\n%s", err, text)
	}
}

func TestTheZoneOfTheFlagIsThatOfJobsWhichNameNone(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "job.yaml")
	const jobs = "backfill:\n  jobs:\n    plain: {file: a.csv}\n    zoned: {file: b.csv, timezone: UTC}\n"
	if err := os.WriteFile(path, []byte(jobs), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := OwnFiles{ConfigFile: path, File: backfill.File{Timezone: "Europe/Brussels"}}.configure()
	if err != nil {
		t.Fatal(err)
	}
	got := strings.Join([]string{cfg.Timezone, cfg.Backfill.Jobs["plain"].Timezone, cfg.Backfill.Jobs["zoned"].Timezone}, " ")
	if want := "Europe/Brussels Europe/Brussels UTC"; got != want {
		t.Errorf("the app and its jobs have the zones %q, want %q", got, want)
	}
}
