package format

import (
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/schema"
)

func sameDecimal(a, b schema.Decimal) bool { return a == b || a.String() == b.String() }

func sameEntry(a, b Entry) bool {
	if a.Time != b.Time || a.HasValue != b.HasValue || a.Erased != b.Erased || a.FromStream != b.FromStream || !sameDecimal(a.Value, b.Value) {
		return false
	}
	if a.Fields == nil || b.Fields == nil {
		return a.Fields == b.Fields
	}
	return a.Fields.Shape == b.Fields.Shape && slices.EqualFunc(a.Fields.Values, b.Fields.Values, sameDecimal) &&
		slices.Equal(a.Fields.Attributes, b.Fields.Attributes)
}

// checkRange holds a range of a block to a filter over the entries that went into it.
func checkRange(t testing.TB, block string, entries []Entry, from, to int64) {
	t.Helper()
	earlier := Entry{Time: 7, Erased: true}
	want := []Entry{earlier}
	for _, e := range entries {
		if from <= e.Time && e.Time <= to {
			want = append(want, e)
		}
	}
	// The spare capacity is dirty, as that of a reused buffer is.
	dirty := slices.Repeat([]Entry{{Value: schema.NewDecimal(9, 0), Fields: &Fields{}}}, 40)
	got, err := DecodeBlock(append(dirty[:0], earlier), block, from, to)
	if err != nil || len(got) != len(want) {
		t.Fatalf("from %d to %d: got %d entries (%v), want %d", from, to, len(got)-1, err, len(want)-1)
	}
	for i := range want {
		if !sameEntry(got[i], want[i]) {
			t.Fatalf("from %d to %d, entry %d: got %v %v, want %v %v", from, to, i-1, got[i], got[i].Fields, want[i], want[i].Fields)
		}
	}
}

// checkBlock encodes entries, checks that they all come back, and returns the block.
func checkBlock(t testing.TB, entries []Entry) string {
	t.Helper()
	block := string(AppendBlock(nil, entries))
	if again := string(AppendBlock([]byte("before"), entries)); again != "before"+block {
		t.Fatalf("the same entries gave %x and %x", block, again)
	}
	opened, err := OpenBlock(block)
	first, last, count := opened.Span()
	if err != nil || first != entries[0].Time || last != entries[len(entries)-1].Time || count != len(entries) {
		t.Fatalf("the span is %d to %d with %d entries (%v)", first, last, count, err)
	}
	checkRange(t, block, entries, math.MinInt64, math.MaxInt64)
	return block
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// randomValues returns a source of values that follows one pattern, with some share of odd ones.
func randomValues(t testing.TB, random *rand.Rand) func() schema.Decimal {
	exp, shift, pattern := pick(random, -3, -2, 0, 5, -38, 19), random.IntN(64), random.IntN(5)
	oddShare, coef := pick(random, 0, 0, 0.02, 0.5, 1), int64(random.Uint64())>>random.IntN(64)
	return func() schema.Decimal {
		if random.Float64() < oddShare {
			if random.IntN(2) == 0 {
				return schema.NewDecimal(int64(random.Uint64())>>random.IntN(64), random.IntN(58)-38)
			}
			return decimal(t, pick(random, "0", "0.2190001", "-0.2189999", "0.30000000000000004", "1e38", "-1e38", "1e-38", "1e20", "1e19",
				"1.5e-38", "9223372036854775807", "-9223372036854775808", "9223372036854775808", strings.Repeat("9", 38),
				"-1."+strings.Repeat("7", 37)+"e-38"))
		}
		switch draw := int64(random.Uint64()) >> shift; {
		case pattern == 0, pattern == 1 && random.IntN(9) == 0:
			coef = draw
		case pattern == 2:
			coef += max(draw, 0)
		case pattern == 3:
			coef += draw >> random.IntN(64)
		}
		return schema.NewDecimal(coef, exp)
	}
}

func randomEntries(t testing.TB, random *rand.Rand, count int) []Entry {
	at := pick(random, 0, -maxBlockTime, -86_400_000, 1_735_689_600_000, random.Int64N(1<<50))
	step := pick[int64](random, 1, 1000, 900_000, 86_400_000, 7919)
	share := func() float64 { return pick(random, 0, 0, 0, 0.01, 0.5, 1) }
	gaps, jitter, stream, erased, shaped := share(), share(), share(), share(), share()
	shapes := pick(random, 1, 3, 300)
	value, further := randomValues(t, random), randomValues(t, random)
	entries := make([]Entry, count)
	for i := range entries {
		e := Entry{Time: at, FromStream: random.Float64() < stream, Erased: random.Float64() < erased/2}
		if !e.Erased && random.Float64() < shaped {
			shape := random.IntN(shapes)
			e.Fields = &Fields{Shape: ShapeID{byte(shape / 2), 7: 0xff}}
			for range shape % 3 {
				e.Fields.Values = append(e.Fields.Values, further())
			}
			for range (shape + 1) % 4 {
				e.Fields.Attributes = append(e.Fields.Attributes, pick(random, "", "good", "good", "m³\x00", fmt.Sprint(i)))
			}
		}
		if !e.Erased && (e.Fields == nil || random.IntN(8) > 0) {
			e.Value, e.HasValue = value(), true
		}
		entries[i] = e
		at += step
		if random.Float64() < gaps {
			at += step * random.Int64N(500)
		}
		if random.Float64() < jitter {
			at += random.Int64N(2000)
		}
	}
	if random.IntN(10) == 0 {
		entries[count-1].Time = maxBlockTime
	}
	return entries
}

func TestEveryRangeOfABlockComesBackExactly(t *testing.T) {
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		count := pick(random, 1, 2, 3, 1+random.IntN(40), 1+random.IntN(900), 255, 256, 257, 512, 513)
		if seed%250 == 0 {
			count = MaxBlockEntries
		}
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			entries := randomEntries(t, random, count)
			block := checkBlock(t, entries)
			edge := func() int64 {
				return entries[min(pick(random, random.IntN(count), 0, 255, 256, count), count-1)].Time + random.Int64N(3) - 1
			}
			for range 6 {
				checkRange(t, block, entries, edge(), edge())
			}
		})
	}
}
