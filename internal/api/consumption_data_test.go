package api

import (
	"compress/gzip"
	"io"
	"os"
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv"
)

// The expected results were computed apart from this module, in exact decimals.

func (r *billingRig) load(name string) {
	file, err := os.Open(testenv.DataFile(r.t, name))
	r.check(err)
	defer func() { _ = file.Close() }()
	unzipped, err := gzip.NewReader(file)
	r.check(err)
	records, err := io.ReadAll(unzipped)
	r.check(err)
	r.write(string(records))
}

// values returns the value of each row, with its meter.
func (r *billingRig) values(parameters string) map[string]string {
	values := map[string]string{}
	for _, row := range r.bill(parameters).Rows {
		values[row.Meter] += row.Value.String()
	}
	return values
}

func TestRealRegistersGiveTheirKnownUse(t *testing.T) {
	r := newBillingRig(t)
	r.load("registers-daily.jsonl.gz")
	r.configure("types: {all: {meters: ['*'], kind: register, every: 1d}}")
	const all = "from=2022-01-01&to=2024-12-31"
	r.same("all", r.values(all), "map[export-low:52.741 export-normal:124.134 gas:377.9 import-low:1318.9 import-normal:1474.6]")
	july := r.bill("from=2023-07-01&to=2023-07-31&meter=import-low").Rows[0]
	r.same("July", july.Value.String()+" "+july.Status, "189.2 complete")
	r.wantBill(all+"&step=day&status=doubtful", "")
}

func TestRealHoursGiveTheirKnownUse(t *testing.T) {
	r := newBillingRig(t)
	r.load("amsterdam-hourly.jsonl.gz")
	r.configure("types: {all: {meters: ['*'], kind: interval, every: 1h}}")
	const all = "from=2023-01-01&to=2025-12-31"
	r.same("all", r.values(all+"&meter=import-low"), "map[import-low:1828.818]")
	for date, want := range map[string]string{"2024-03-31": "7.28 complete", "2024-10-27": "6.852 complete"} {
		day := r.bill("meter=import-low&from=" + date + "&to=" + date).Rows[0]
		r.same(date, day.Value.String()+" "+day.Status, want)
	}
	r.wantBill(all+"&step=day&status=doubtful", "")
}
