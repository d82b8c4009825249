package e2e

import (
	"compress/gzip"
	"os"
	"os/exec"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// kcat sends a gzipped JSON Lines file to a topic, as a user would.
func kcat(t *testing.T, s *apptest.Stack, topic, name string) {
	t.Helper()
	file, err := os.Open(testenv.DataFile(t, name))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	cmd := exec.Command(testenv.Program(t, "kcat"), "-P", "-b", s.Kafka.Brokers[0], "-t", topic, "-z", "zstd")
	if cmd.Stdin, err = gzip.NewReader(file); err != nil {
		t.Fatal(err)
	}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("kcat: %v: %s", err, output)
	}
}

// TestRealData holds the API to results that were computed apart from it. The
// data is sound, so no answer may have a caveat.
func TestRealData(t *testing.T) {
	t.Parallel()
	testenv.RequireReal(t)
	const point = "series.0.points.#.[value,count]"
	type answer struct{ path, query, want string }
	for file, test := range map[string]struct {
		settings []string
		answers  []answer
	}{
		"london-half-hourly": {[]string{"readings.slot=30m"}, []answer{
			{"/v1/series", "series.#", "29"},
			{"/v1/readings?step=all&agg=sum&combine=sum", point, "[[115155.0769919,484056]]"},
			{"/v1/readings?site=MAC000002", "series.0.points.#", "17520"},
			{"/v1/readings?site=MAC000002&step=all&agg=sum", point, "[[4214.6480004,17520]]"},
			{"/v1/readings?site=MAC000002&step=all&agg=max", point, "[[2.994,17520]]"},
			{"/v1/readings?site=MAC000002&step=month&agg=sum", "series.0.points.0.[time,value]", `["2013-01-01T00:00:00Z",359.8720001]`},
		}},
		"amsterdam-hourly": {[]string{"readings.slot=1h", "timezone=Europe/Amsterdam"}, []answer{
			{"/v1/series", "series.#", "5"},
			{"/v1/readings?step=all&agg=count&combine=sum", point, "[[43770,43770]]"},
			{"/v1/readings?meter=import-low&step=all&agg=sum", point, "[[1828.818,8754]]"},
			{"/v1/readings?meter=import-low&step=day&agg=sum&from=2024-03-31&to=2024-03-31", point, "[[7.28,23]]"},
			{"/v1/readings?meter=import-low&step=day&agg=sum&from=2024-10-27&to=2024-10-27", point, "[[6.852,25]]"},
		}},
		"registers-daily": {[]string{"timezone=Europe/Amsterdam"}, []answer{
			{"/v1/readings", "series.#.points.#", "[206,206,206,206,206]"},
			{"/v1/readings?step=all&agg=delta", "series.#.[meter,points.0.value]",
				`[["export-low",52.741],["export-normal",124.134],["gas",377.9],["import-low",1318.9],["import-normal",1474.6]]`},
			{"/v1/readings?meter=import-low&step=month&agg=delta&from=2023-07-01&to=2023-07-31", "series.0.points.#.value", "[189.2]"},
		}},
		"page-views": {[]string{"usage.retention_days=0"}, []answer{
			{"/v1/usage/page/daily?from=2015-05-17&to=2015-05-20", "days.#.count", "[1632,2893,2896,2579]"},
			{"/v1/usage/page/totals?from=2015-05-17&to=2015-05-20&limit=3", "[total,active,keys.#.[key,count]]",
				`[10000,1368,[["/favicon.ico",807],["/",575],["/style2.css",546]]]`},
		}},
	} {
		t.Run(file, func(t *testing.T) {
			t.Parallel()
			s := apptest.New(t, append(test.settings, "redis.shards=64")...)
			topic := s.Readings
			if file == "page-views" {
				topic = s.Usage
			}
			kcat(t, s, topic, file+".jsonl.gz")
			c := s.Start()
			c.CatchUp()
			c.Expect("/v1/rejects", "rejects", "[]")
			c.Expect("/v1/caveats", "caveats", "[]")
			for _, a := range test.answers {
				c.Expect(a.path, a.query, a.want)
				c.Expect(a.path, "caveats", "[]")
			}
		})
	}
}
