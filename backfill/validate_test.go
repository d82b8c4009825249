package backfill

import (
	"errors"
	"math/big"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

func TestValidateNamesTheJobsKey(t *testing.T) {
	usage := func(j *Job) { j.Kind, j.Columns = "usage", Columns{ID: "id", Time: "at", Key: "k"} }
	for i, c := range []struct {
		key    string
		change func(*Job)
	}{
		{"", func(*Job) {}},
		{"", func(j *Job) { usage(j); j.Before = "2026-01-01" }},
		{"", func(j *Job) { j.StartID, j.EndID = big.NewInt(-1<<63), new(big.Int).SetUint64(1<<64-1) }},
		{"", func(j *Job) { j.LowPower.From, j.LowPower.To = "22:00", "7:00" }},
		{"before", usage},
		{"clear_before_run", func(j *Job) { usage(j); j.Before, j.ClearBeforeRun = "2026-01-01", true }},
		{"kind", func(j *Job) { j.Kind = "reading" }},
		{"dsn", func(j *Job) { j.DSN = "meters.db" }},
		{"columns.time", func(j *Job) { j.Columns.Time = "" }},
		{"columns", func(j *Job) { j.Columns.Site = "" }},
		{"columns", func(j *Job) { j.Columns.Value = "" }},
		{"columns", func(j *Job) { j.Columns.Key = "k" }},
		{"columns.values", func(j *Job) { j.Columns.Values = []string{"a", "b", "a"} }},
		{"timezone", func(j *Job) { j.Timezone = "Mars/Olympus" }},
		{"workers", func(j *Job) { j.Workers = 0 }},
		{"end_id", func(j *Job) { j.EndID = new(big.Int).Lsh(big.NewInt(1), 64) }},
		{"end_id", func(j *Job) { j.StartID, j.EndID = big.NewInt(2), big.NewInt(1) }},
		{"cron", func(j *Job) { j.Cron = "daily" }},
		{"low_power.from", func(j *Job) { j.LowPower.MaxRowsPerSecond = 10 }},
		{"low_power.to", func(j *Job) { j.LowPower.From, j.LowPower.To = "00:00", "24:00" }},
	} {
		job := DefaultJob()
		job.DSN, job.Table, job.Columns = "sqlite:///m.db", "reading", Columns{ID: "id", Time: "at", Site: "s", Value: "v"}
		c.change(&job)
		config := DefaultConfig()
		config.Jobs = map[string]Job{"j": job}
		err := config.Validate()
		var wrong *setting.Error
		if c.key == "" && err != nil || c.key != "" && (!errors.As(err, &wrong) || wrong.Key != "backfill.jobs.j."+c.key) {
			t.Errorf("case %d: got %v, want an error for %q", i, err, c.key)
		}
	}
}

func TestCronSpellings(t *testing.T) {
	friday := time.Date(2026, 3, 6, 12, 0, 0, 0, time.FixedZone("", 8*3600))
	for spec, want := range map[string]string{
		"20 39 16 * * ?": "2026-03-06T16:39:20+08:00",
		"30 2 * * *":     "2026-03-07T02:30:00+08:00",
		"0 0 * * 1":      "2026-03-09T00:00:00+08:00",
		"0 0 1 ? * SUN":  "2026-03-08T01:00:00+08:00",
	} {
		schedule, err := parseCron(spec)
		if err != nil {
			t.Fatalf("%s: %v", spec, err)
		}
		if got := schedule.Next(friday).Format(time.RFC3339); got != want {
			t.Errorf("%s: next at %s, want %s", spec, got, want)
		}
	}
	for _, spec := range []string{"0 0 1 ? * 1", "0 0 30 2 *", "0 0 1 * * ? 2027", "TZ=UTC 0 0 * * MON", "61 * * * *"} {
		if _, err := parseCron(spec); err == nil {
			t.Errorf("%s was accepted", spec)
		}
	}
}
