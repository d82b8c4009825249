package format_test

import (
	"compress/gzip"
	"encoding/json"
	"math"
	"math/rand/v2"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

// dataSets give entries by block, and the most bytes that a reading may take.
var dataSets = []struct {
	name   string
	blocks func(testing.TB) [][]format.Entry
	limit  float64
}{
	{"daily registers", func(testing.TB) [][]format.Entry { return registers(365) }, 1.67},
	{"one reading", func(testing.TB) [][]format.Entry { return registers(1) }, 20},
	{"London", func(t testing.TB) [][]format.Entry {
		testenv.RequireLong(t)
		return dataFile(t, "london-half-hourly.jsonl.gz")
	}, 1.14},
	{"Amsterdam", func(t testing.TB) [][]format.Entry { return dataFile(t, "amsterdam-hourly.jsonl.gz") }, 0.82},
}

// appendToBucket adds e to a series' last block, or to a new one if e begins a bucket of 128 days.
func appendToBucket(blocks [][]format.Entry, e format.Entry) [][]format.Entry {
	const bucket = 128 * 86_400_000
	if len(blocks) == 0 || blocks[len(blocks)-1][0].Time/bucket != e.Time/bucket {
		blocks = append(blocks, nil)
	}
	blocks[len(blocks)-1] = append(blocks[len(blocks)-1], e)
	return blocks
}

// registers returns readings like those of test/bench: each register starts below 90,000, and
// rises by up to 30.00 a day.
func registers(days int) (all [][]format.Entry) {
	random := rand.New(rand.NewPCG(2, 2))
	for range 200 {
		var blocks [][]format.Entry
		value := random.Int64N(90_000_00)
		for day := range days {
			value += random.Int64N(30_00)
			at := time.Date(2025, 1, 1+day, 0, 0, 0, 0, time.UTC)
			blocks = appendToBucket(blocks, format.Entry{Time: at.UnixMilli(), Value: schema.NewDecimal(value, -2), HasValue: true, FromStream: true})
		}
		all = append(all, blocks...)
	}
	return all
}

func dataFile(t testing.TB, name string) (all [][]format.Entry) {
	file, err := os.Open(testenv.DataFile(t, name))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = file.Close() }()
	text, err := gzip.NewReader(file)
	if err != nil {
		t.Fatal(err)
	}
	series := map[string][][]format.Entry{}
	for records := json.NewDecoder(text); records.More(); {
		var r struct {
			Site, Meter string
			Time        time.Time
			Value       json.Number
		}
		if err := records.Decode(&r); err != nil {
			t.Fatal(err)
		}
		value, err := schema.ParseDecimal(r.Value.String())
		if err != nil {
			t.Fatal(err)
		}
		name := r.Site + " " + r.Meter
		series[name] = appendToBucket(series[name], format.Entry{Time: r.Time.UnixMilli(), Value: value, HasValue: true, FromStream: true})
	}
	for _, blocks := range series {
		all = append(all, blocks...)
	}
	return all
}

func TestBlocksOfMeterDataAreSmallAndExact(t *testing.T) {
	for _, set := range dataSets {
		t.Run(set.name, func(t *testing.T) {
			var bytes, readings int
			for _, entries := range set.blocks(t) {
				block := format.AppendBlock(nil, entries)
				got, err := format.DecodeBlock(nil, string(block), math.MinInt64, math.MaxInt64)
				if err != nil || !slices.Equal(got, entries) {
					t.Fatalf("%d entries came back as %d others (%v)", len(entries), len(got), err)
				}
				bytes, readings = bytes+len(block), readings+len(entries)
			}
			each := float64(bytes) / float64(readings)
			t.Logf("%d readings take %.3f bytes each", readings, each)
			if each > set.limit {
				t.Errorf("want at most %v", set.limit)
			}
		})
	}
}

func BenchmarkBlocks(b *testing.B) {
	for _, set := range dataSets {
		b.Run(set.name, func(b *testing.B) {
			all := set.blocks(b)
			var blocks []string
			readings := 0
			for _, entries := range all {
				blocks, readings = append(blocks, string(format.AppendBlock(nil, entries))), readings+len(entries)
			}
			report := func(b *testing.B) {
				b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N*readings), "ns/reading")
			}
			b.Run("encode", func(b *testing.B) {
				var block []byte
				for b.Loop() {
					for _, entries := range all {
						block = format.AppendBlock(block[:0], entries)
					}
				}
				report(b)
			})
			b.Run("decode", func(b *testing.B) {
				var entries []format.Entry
				for b.Loop() {
					for _, block := range blocks {
						entries, _ = format.DecodeBlock(entries[:0], block, math.MinInt64, math.MaxInt64)
					}
				}
				report(b)
			})
		})
	}
}
