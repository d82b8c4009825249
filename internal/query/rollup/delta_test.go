package rollup

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/schema"
)

const hour = 3_600_000

var hours = Periods{calendar.New(time.UTC), calendar.StepHour}

// hourly returns the periods of the readings from index low up to high, giving
// the Delta no more of the others than it asks for.
func hourly(values []int64, low, high int) (periods []Period) {
	reading := func(i int) Reading { return Reading{int64(i) * hour, schema.NewDecimal(values[i], 0)} }
	d := NewDelta(hours, Rules{}, int64(low-1)*hour, int64(high-1)*hour)
	for i := low - 1; i >= 0 && d.AddEarlier(reading(i)); i-- {
		continue
	}
	d.Start(func(p Period) bool {
		periods = append(periods, p)
		return true
	})
	for i := low; i < len(values) && d.Add(reading(i), reading(i).Time); i++ {
		continue
	}
	d.Close()
	return periods
}

// Each series is mutated toward ever more faults in a row, because the result for a range then
// depends on readings far outside it.
func TestFaultsFoundDoNotDependOnTheRange(t *testing.T) {
	const length = 48
	faults := func(values []int64) (score int64) {
		run := int64(0)
		for _, p := range hourly(values, 0, length) {
			run = (run + 1) * p.Skipped
			if p.Skipped > 0 {
				score += run
			}
		}
		return score
	}
	random := rand.New(rand.NewPCG(1, 1))
	for range 30 {
		values, best := slices.Repeat([]int64{50}, length), int64(math.MinInt64)
		for range 1500 {
			next := slices.Clone(values)
			next[random.IntN(length)] = 1 + random.Int64N(100)
			if score := faults(next); score >= best {
				values, best = next, score
			}
		}
		whole := hourly(values, 0, length)
		for i := 1; i < length; i++ {
			if got := hourly(values, i, i+1); !slices.Equal(got, whole[i-1:i]) {
				t.Fatalf("reading %d of %v: alone %+v, in the whole %+v", i, values, got, whole[i-1])
			}
		}
	}
}
