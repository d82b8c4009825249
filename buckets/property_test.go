package buckets_test

import (
	"cmp"
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/schema"
)

var (
	steps = []string{"hour", "day", "week", "month", "year", "all"}
	folds = []string{"sum", "avg", "min", "max", "count", "first", "last"}
)

func pick[T any](random *rand.Rand, among ...T) T { return among[random.IntN(len(among))] }

// scene is one random series, stored and in memory.
type scene struct {
	*app
	random *rand.Rand
	slot   string
	// place is the slot if it holds one reading, or "" if the app keeps all.
	place    string
	isSteady bool
	readings []reading
}

func newScene(t *testing.T, client redis.UniversalClient, random *rand.Rand, keepAll bool) *scene {
	s := &scene{random: random, slot: pick(random, "1h", "1d", "1d", "1mo")}
	stored := settings(pick(random, "Europe/Amsterdam", "America/New_York"), s.slot, 2, pick(random, 3, 16, 128))
	if stored.KeepAll = keepAll; !keepAll {
		s.place, stored.Format = s.slot, pick(random, 1, 2, 2)
	}
	s.app = newAppOn(t, client, stored)
	return s
}

// eachScene checks registers that were sent in batches, with late, repeated, corrected and erased
// readings, and with seals in between. Every other app keeps all readings. The last registers
// never fall, since their deltas take another path.
func eachScene(t *testing.T, check func(t *testing.T, s *scene)) {
	server := testenv.Redis(t).Client()
	for seed := range uint64(64) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			s := newScene(t, server, rand.New(rand.NewPCG(seed, 1)), seed%2 == 0)
			s.isSteady = seed >= 40
			s.readings = modelKeep(s.send(home, s.disorder(s.register())), s.place)
			check(t, s)
		})
	}
}

// tail is the last digits of some stretches of a meter's values. With them, blocks differ in their
// exponents, and some values fit no integer of the same exponent as their neighbours.
type tail struct {
	amount *big.Rat
	isOn   bool
}

func newTail(random *rand.Rand) *tail {
	amount, _ := new(big.Rat).SetString(pick(random, "0", "0", "1e-3", "1e-13", "1e-15", "1e-20"))
	return &tail{amount: amount}
}

// value may begin or end a stretch if the meter has moved, which keeps the order of its values.
func (t *tail) value(random *rand.Rand, hundredths int64, hasMoved bool) *big.Rat {
	if hasMoved && random.IntN(20) == 0 {
		t.isOn = !t.isOn
	}
	value := big.NewRat(hundredths, 100)
	if t.isOn && hundredths != 0 {
		value.Add(value, t.amount)
	}
	return value
}

// register has holes. Unless it is steady, it has runs of zeros, resets, and from no faults to
// nothing else.
func (s *scene) register() (readings []reading) {
	random := s.random
	at, register := s.at(pick(random, "1969-11-20", "1980-10-20", "1985-03-20")), pick[int64](random, 0, -300, 99000)
	faults, zeros, perSlot := pick(random, 0, 0.1, 0.4, 0.9), 0, 1
	tail := newTail(random)
	if s.place == "" {
		perSlot = pick(random, 2, 6, 60)
	}
	for len(readings) < 160 {
		start, end := slotOf(s.slot, at)
		at = end
		if random.IntN(5) == 0 {
			continue
		}
		length := end.Sub(start)
		offsets := make([]time.Duration, 1+random.IntN(perSlot))
		for i := range offsets {
			anywhere := time.Duration(random.Int64N(int64(length)))
			offsets[i] = pick(random, 0, 0, length/2, length/3, length-time.Millisecond, anywhere.Truncate(time.Millisecond), anywhere.Truncate(length/24))
		}
		slices.Sort(offsets)
		for _, offset := range slices.Compact(offsets) {
			rise := random.Int64N(4) * 25
			register += rise
			value := register
			switch {
			case s.isSteady:
				if random.IntN(80) == 0 {
					register += pick[int64](random, 101, 1e6, 1e15)
				}
			case zeros > 0:
				zeros, value = zeros-1, 0
			case random.IntN(60) == 0:
				zeros = random.IntN(40)
			case random.IntN(60) == 0:
				register = random.Int64N(100)
			case random.Float64() < faults:
				value = pick(random, 0, -7, 999999, register+random.Int64N(400)-200, random.Int64N(200000))
			}
			readings = append(readings, reading{start.Add(offset), tail.value(random, value, rise > 0)})
		}
	}
	return readings
}

// disorder adds repeats, corrections and erases at any place, and makes some readings late.
func (s *scene) disorder(readings []reading) []reading {
	for range 40 {
		i := s.random.IntN(len(readings))
		r := readings[i]
		switch s.random.IntN(4) {
		case 0:
			r.value = nil
		case 1:
			if !s.isSteady {
				r.value = big.NewRat(s.random.Int64N(200000), 100)
			}
		case 2:
			readings = slices.Delete(readings, i, i+1)
		}
		readings = slices.Insert(readings, s.random.IntN(len(readings)), r)
	}
	return readings
}

// send writes records in batches from either source, and seals at random moments. It writes some
// batches twice, as after a crash.
func (s *scene) send(series buckets.Series, readings []reading) (all []sent) {
	for len(readings) > 0 {
		n, stream := 1+s.random.IntN(len(readings)), s.random.IntN(3) > 0
		var records []string
		for _, r := range readings[:n] {
			content := `"erase":true`
			if r.value != nil {
				content = `"value":` + decimalText(r.value)
			}
			all, records = append(all, sent{r, stream}), append(records, record(series, r.time.Format(time.RFC3339Nano), content))
		}
		for range pick(s.random, 1, 1, 1, 2) {
			s.writeFrom(stream, slices.Values(records))
			if s.random.IntN(3) == 0 {
				s.seal()
			}
		}
		readings = readings[n:]
	}
	return all
}

// query picks ends that are open, on a reading, on a slot's edge or just beside.
func (s *scene) query() (q buckets.Query) {
	var ends []time.Time
	for range 2 {
		when := pick(s.random, s.readings...).time
		start, _ := slotOf(s.slot, when)
		ends = append(ends, pick(s.random, when, start, start, when.Add(time.Millisecond)))
	}
	slices.SortFunc(ends, time.Time.Compare)
	return buckets.Query{From: pick(s.random, ends[0], ends[0], ends[0], open), To: pick(s.random, ends[1], ends[1], ends[1], open)}
}

func (r reading) String() string { return r.time.Format(time.RFC3339Nano) + " " + r.value.RatString() }

func asReading(p buckets.Point) reading { return reading{p.Time, ratOf(p.Value)} }

func TestAggregatesMatchTheModel(t *testing.T) {
	eachScene(t, func(t *testing.T, s *scene) {
		for range 30 {
			q, a := s.query(), buckets.Aggregation{Step: pick(s.random, steps...), Agg: pick(s.random, "delta", "delta", pick(s.random, folds...))}
			var want []*modelPeriod
			if a.Agg == "delta" {
				a.Rollover, a.MaxRise = schema.NewDecimal(pick[int64](s.random, 0, 1000), 0), schema.NewDecimal(pick[int64](s.random, 0, 1), 0)
				want = modelDelta(s.readings, s.place, a.Step, q.From, q.To, ratOf(a.Rollover), ratOf(a.MaxRise))
			} else {
				want = modelFold(s.readings, a.Step, a.Agg, q.From, q.To)
			}
			got := spell(items(t, s.Aggregate(t.Context(), q, a)), func(p buckets.Period) string {
				text := fmt.Sprint(reading{p.Start, ratOf(p.Value)}, p.Count, p.Skipped, p.Resets)
				if p.First != nil {
					text += fmt.Sprint(asReading(*p.First), asReading(*p.Last))
				}
				return text
			})
			expect(t, fmt.Sprint(q, a), got, spell(want, func(p *modelPeriod) string {
				if a.Step == "all" {
					p.start = q.From
					if q.From.IsZero() {
						p.start = p.first.time
					}
				}
				text := fmt.Sprint(reading{p.start, p.value}, p.count, p.skipped, p.resets)
				if a.Agg == "delta" {
					text += fmt.Sprint(p.first, p.last)
				}
				return text
			}))
		}
	})
}

func TestCombinedSeriesAddUpToTheirModels(t *testing.T) {
	eachScene(t, func(t *testing.T, s *scene) {
		fleet := [][]reading{s.readings}
		for _, meter := range []string{"second", "third"} {
			fleet = append(fleet, modelKeep(s.send(buckets.Series{Site: home.Site, Meter: meter}, s.register()), s.place))
		}
		for _, agg := range []string{"sum", "delta"} {
			q, step := pick(s.random, s.query(), buckets.Query{}), pick(s.random, "hour", "day", "week", "month")
			want, got := map[int64]string{}, map[int64]string{}
			sums, counts := map[int64]*big.Rat{}, map[int64]int{}
			for _, readings := range fleet {
				periods := modelFold(readings, step, "sum", q.From, q.To)
				if agg == "delta" {
					periods = modelDelta(readings, s.place, step, q.From, q.To, new(big.Rat), new(big.Rat))
				}
				for _, p := range periods {
					at := p.start.Unix()
					sums[at], counts[at] = plus(cmp.Or(sums[at], new(big.Rat)), p.value), counts[at]+p.count
					want[at] = fmt.Sprint(decimalText(sums[at]), " of ", counts[at])
				}
			}
			for _, p := range items(t, s.Aggregate(t.Context(), q, buckets.Aggregation{Step: step, Agg: agg, Combine: "sum"})) {
				got[p.Start.Unix()] = fmt.Sprint(decimalText(ratOf(p.Value)), " of ", p.Count)
			}
			expect(t, fmt.Sprint(agg, step, q), fmt.Sprint(got), fmt.Sprint(want))
		}
	})
}

func TestPeriodsAndRangesAddUpToTheWhole(t *testing.T) {
	eachScene(t, func(t *testing.T, s *scene) {
		total := func(agg, step string, ranges ...buckets.Query) string {
			var sum buckets.Period
			for _, q := range ranges {
				for _, p := range items(t, s.Aggregate(t.Context(), q, buckets.Aggregation{Step: step, Agg: agg})) {
					sum = buckets.Period{Value: sum.Value.Add(p.Value), Count: sum.Count + p.Count, Skipped: sum.Skipped + p.Skipped, Resets: sum.Resets + p.Resets}
				}
			}
			return fmt.Sprint(sum.Value, sum.Count, sum.Skipped, sum.Resets)
		}
		for _, agg := range []string{"sum", "delta"} {
			q := s.query()
			whole, part := total(agg, "all", buckets.Query{}), total(agg, "all", q)
			for _, step := range steps {
				expect(t, fmt.Sprint(agg, step, q), total(agg, step, q), part)
				cut := pick(s.random, s.readings...).time
				expect(t, fmt.Sprint(agg, step, cut), total(agg, step, buckets.Query{To: cut}, buckets.Query{From: cut}), whole)
			}
		}
	})
}

func TestPointsLatestAndGapsMatchTheModel(t *testing.T) {
	eachScene(t, func(t *testing.T, s *scene) {
		text := func(p buckets.Point) string { return asReading(p).String() }
		for range 5 {
			q := s.query()
			want := slices.DeleteFunc(slices.Clone(s.readings), func(r reading) bool { return !within(r.time, q.From, q.To) })
			expect(t, "points", spell(must(s.Points(t.Context(), home, q.From, q.To)), text), spell(want, reading.String))
			expect(t, "readings", spell(items(t, s.Readings(t.Context(), q)), text), spell(want, reading.String))
			expect(t, "latest", spell(items(t, s.Latest(t.Context(), q)), text), spell(want[max(len(want)-1, 0):], reading.String))
			if !q.From.IsZero() {
				q.From = q.From.AddDate(0, 0, -s.random.IntN(9))
			}
			if !q.To.IsZero() {
				q.To = q.To.AddDate(0, 0, s.random.IntN(9)).Add(time.Millisecond)
			}
			q.Every = pick(s.random, "", "", s.slot, "1d")
			if s.slot == "1d" && s.random.IntN(3) == 0 {
				q.Every = "1h"
			}
			expect(t, fmt.Sprint("gaps ", q), fmt.Sprint(items(t, s.Gaps(t.Context(), q))), fmt.Sprint(modelGaps(s.readings, s.slot, q)))
		}
	})
}
