package buckets_test

import (
	"bufio"
	"compress/gzip"
	"fmt"
	"os"
	"testing"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// The expected results were computed apart from this module, in exact decimals.

// eachLoad checks a file in an app that keeps all readings in daily slots, before sealing and after.
// TestRealData in test/e2e also loads each file into an app whose slot is the file's interval.
func eachLoad(t *testing.T, name, zone string, check func(a *app)) {
	file := must(os.Open(testenv.DataFile(t, name)))
	defer func() { _ = file.Close() }()
	a, lines := newAppKeepingAll(t, zone), bufio.NewScanner(must(gzip.NewReader(file)))
	// A large write becomes a block at once, so the last records go in a small one.
	var records []string
	for lines.Scan() {
		records = append(records, lines.Text())
	}
	a.check(lines.Err())
	a.write(records[:len(records)-10]...)
	a.write(records[len(records)-10:]...)
	for _, wantLists := range []bool{true, false} {
		if lists := must(a.client.Keys(t.Context(), "*#unsealed").Result()); len(lists) > 0 != wantLists {
			t.Fatalf("the shards with lists are %q", lists)
		}
		check(a)
		expect(t, "caveats", fmt.Sprint(must(a.Caveats(t.Context(), buckets.Query{}, buckets.Aggregation{}))), "[]")
		a.seal()
	}
}

// total combines the chosen series into one period.
func (a *app) total(f buckets.Filter, agg, from, to string) buckets.Period {
	q := buckets.Query{Filter: f}
	if from != "" {
		q.From, q.To = a.at(from), a.at(to)
	}
	return items(a.t, a.Aggregate(a.t.Context(), q, buckets.Aggregation{Step: "all", Agg: agg, Combine: "sum"}))[0]
}

func meter(name string) buckets.Filter { return buckets.Filter{Meters: []string{name}} }

func TestLondonHalfHourly(t *testing.T) {
	site := buckets.Filter{Sites: []string{"MAC000002"}}
	eachLoad(t, "london-half-hourly.jsonl.gz", "UTC", func(a *app) {
		expect(t, "sites", fmt.Sprint(len(a.pages(buckets.Filter{}, 10))), "29")
		expect(t, "all", countedText(a.total(buckets.Filter{}, "sum", "", "")), "115155.0769919 of 484056")
		expect(t, "site", countedText(a.total(site, "sum", "", "")), "4214.6480004 of 17520")
		expect(t, "max", a.total(site, "max", "", "").Value.String(), "2.994")
		expect(t, "January", a.total(site, "sum", "2013-01-01", "2013-02-01").Value.String(), "359.8720001")
	})
}

func TestAmsterdamHourly(t *testing.T) {
	eachLoad(t, "amsterdam-hourly.jsonl.gz", "Europe/Amsterdam", func(a *app) {
		expect(t, "meters", fmt.Sprint(len(a.pages(buckets.Filter{}, 10))), "5")
		expect(t, "all", a.total(buckets.Filter{}, "count", "", "").Value.String(), "43770")
		expect(t, "meter", countedText(a.total(meter("import-low"), "sum", "", "")), "1828.818 of 8754")
		days := map[string]string{}
		for _, p := range items(t, a.Aggregate(t.Context(), buckets.Query{Filter: meter("import-low")}, buckets.Aggregation{Step: "day", Agg: "sum"})) {
			days[p.Start.Format("2006-01-02")] = countedText(p)
		}
		expect(t, "short day", days["2024-03-31"], "7.28 of 23")
		expect(t, "long day", days["2024-10-27"], "6.852 of 25")
	})
}

func TestDailyRegisters(t *testing.T) {
	eachLoad(t, "registers-daily.jsonl.gz", "Europe/Amsterdam", func(a *app) {
		for name, want := range map[string]string{"import-low": "1318.9", "import-normal": "1474.6", "export-low": "52.741", "export-normal": "124.134", "gas": "377.9"} {
			expect(t, name, a.total(meter(name), "delta", "", "").Value.String(), want)
			expect(t, name, a.total(meter(name), "count", "", "").Value.String(), "206")
		}
		expect(t, "July", a.total(meter("import-low"), "delta", "2023-07-01", "2023-08-01").Value.String(), "189.2")
	})
}
