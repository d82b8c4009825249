package buckets_test

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

// meterScene is one random meter, stored and in memory.
type meterScene struct {
	*app
	random *rand.Rand
	model  modelMeter
	meters *buckets.Meters
	// used has the true use up to each boundary of every, in hundredths, by Unix seconds.
	used map[int64]int64
	// isOrderly says that the readings lie on their boundaries, and that only gaps are wrong with them.
	isOrderly bool
	tail      *tail
}

// eachMeter checks meters of every kind, whose readings span a change of the clocks.
func eachMeter(t *testing.T, check func(t *testing.T, s *meterScene)) {
	server := testenv.Redis(t).Client()
	for seed := range uint64(48) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 13))
			s := &meterScene{random: random, isOrderly: seed%3 == 0, used: map[int64]int64{}}
			s.app = newAppOn(t, server, keepingAll(settings(pick(random, "Europe/Amsterdam", "America/New_York"), "1d", 2, pick(random, 2, 5, 128))))
			s.chooseType([]string{"register", "register", "net", "counter", "interval"}[seed%5])
			s.generate()
			var records []string
			for _, r := range s.model.readings {
				records = append(records, record(home, r.time.Format(time.RFC3339Nano), `"value":`+decimalText(r.value)))
			}
			cut := pick(random, len(records), random.IntN(len(records)))
			s.write(records[:cut]...)
			s.seal()
			s.write(records[cut:]...)
			check(t, s)
		})
	}
}

func (s *meterScene) chooseType(kind string) {
	random, m := s.random, &s.model
	t := meterType{Kind: kind, Every: pick(random, "15m", "1h", "1d"), Stamp: pick(random, "start", "end"), Multiplier: pick(random, "1", "40", "0.001")}
	m.kind, m.stampsStart, m.every = kind, t.Stamp == "start", must(time.ParseDuration(strings.Replace(t.Every, "1d", "24h", 1)))
	m.multiplier, _ = new(big.Rat).SetString(t.Multiplier)
	if m.tolerance = m.every / 10; kind != "interval" && random.IntN(4) == 0 {
		t.Tolerance, m.tolerance = "0", 0
	}
	if kind == "register" && !s.isOrderly && random.IntN(2) == 0 {
		t.Rollover, m.rollover = "1000", big.NewRat(1000, 1)
	}
	if !s.isOrderly && random.IntN(4) == 0 {
		t.MaxPerHour, m.maxPerHour = "50", big.NewRat(50, 1)
	}
	s.meters = typed(t)
}

// generate gives the meter idle stretches and gaps. Unless it is orderly, it also gets jitter, extra
// readings, false values, resets and replacements.
func (s *meterScene) generate() {
	random, m := s.random, &s.model
	count := pick(random, 40, 300, 1500)
	at := m.shift(s.at(pick(random, "2021-03-14", "2021-03-28", "2021-10-31", "2021-11-07")), -count/2)
	register, used, idle, gap := int64(95_000), int64(0), 0, 0
	s.tail = newTail(random)
	sometimes := func(oneIn int) bool { return !s.isOrderly && random.IntN(oneIn) == 0 }
	for s.used[at.Unix()] = 0; len(m.readings) < count; {
		amount := 1 + random.Int64N(300)
		if m.kind == "net" {
			amount -= 120
		}
		if idle--; idle > 0 {
			amount = 0
		} else if random.IntN(80) == 0 {
			idle = pick(random, 5, 40, 700)
		}
		stamp := at
		if at = m.shift(at, 1); !m.stampsStart {
			stamp = at
		}
		used, register = used+amount, register+amount
		s.used[at.Unix()] = used
		if sometimes(150) {
			register = pick(random, 0, amount, 9_000_000+register)
		}
		value := register
		if m.rollover != nil {
			value %= 100_000
		}
		if m.kind == "interval" {
			value = amount
		}
		if sometimes(40) {
			value = pick(random, 0, value/2, value+70, 40_000_000)
		}
		if gap--; gap > 0 {
			continue
		} else if random.IntN(50) == 0 {
			gap = pick(random, 2, 4, 60)
		}
		s.report(stamp, s.tail.value(random, value, !s.isOrderly && amount != 0))
	}
}

func (s *meterScene) report(stamp time.Time, value *big.Rat) {
	random, m := s.random, &s.model
	offsets := []time.Duration{0}
	if near := m.every / 10; !s.isOrderly {
		offsets = pick(random, offsets, offsets, []time.Duration{near}, []time.Duration{-time.Second}, []time.Duration{near / 3})
		if random.IntN(60) == 0 {
			offsets = pick(random, []time.Duration{-near / 2, near / 2}, []time.Duration{-near, time.Second})
		} else if m.kind != "interval" && random.IntN(10) == 0 {
			offsets = pick(random, []time.Duration{near + time.Millisecond}, []time.Duration{0, m.every / 3})
		}
	}
	for _, offset := range offsets {
		// A clock time that is moved by a day must not be one that the clocks skip or repeat.
		if at := stamp.Add(offset); m.every == 24*time.Hour && m.stampsStart && at.Hour() >= 1 && at.Hour() <= 2 {
			offset /= 10
		}
		m.readings = append(m.readings, reading{stamp.Add(offset), value})
	}
}

// someRange may reach beyond the readings.
func (s *meterScene) someRange() buckets.Query {
	m := &s.model
	end := func() time.Time {
		near := m.shift(m.boundaryBefore(pick(s.random, m.readings...).time), s.random.IntN(9)-4)
		return pick(s.random, near, periodStart("day", near), near.Add(7*time.Minute))
	}
	ends := []time.Time{end(), end()}
	slices.SortFunc(ends, time.Time.Compare)
	return buckets.Query{From: ends[0], To: ends[1].Add(pick(s.random, time.Hour, 48*time.Hour))}
}

func (s *meterScene) someStep() string {
	if s.model.every < 24*time.Hour {
		return pick(s.random, "hour", "day", "week", "all")
	}
	return pick(s.random, "day", "week", "month", "year", "all")
}

func (s *meterScene) ask(q buckets.Query, r request) []buckets.ConsumptionRow {
	r.Meters = s.meters
	return collect(s.t, s.Consumption(s.t.Context(), q, r))
}

func TestConsumptionEqualsTheModel(t *testing.T) {
	t.Parallel()
	seen := map[string]int{}
	eachMeter(t, func(t *testing.T, s *meterScene) {
		uses := s.model.uses()
		for range 5 {
			q, step := s.someRange(), s.someStep()
			next := q.From
			for _, row := range s.ask(q, request{Step: step}) {
				isWhole := periodStart(step, row.From).Equal(periodStart(step, row.To.Add(-time.Millisecond))) && (row.To.Equal(q.To) || periodStart(step, row.To).Equal(row.To))
				if want := s.model.figure(uses, row.From, row.To); figure(row) != want || !row.From.Equal(next) || !isWhole {
					t.Fatalf("%v, by %s from %v to %v:\nthe row from %v to %v is %s, want %s", &s.model, step, q.From, q.To, row.From, row.To, figure(row), want)
				}
				next = row.To
				for _, word := range append([]string{row.Status}, row.Notes...) {
					seen[word]++
				}
			}
			if !next.Equal(q.To) {
				t.Fatalf("the rows end at %v, and the range at %v", next, q.To)
			}
		}
	})
	for word := range strings.FieldsSeq("missing doubtful partial estimated complete reset jump repeat skipped wrap restart") {
		if seen[word] == 0 {
			t.Errorf("no row has %s, so the meters are too tame", word)
		}
	}
}

func sumOf(rows []buckets.ConsumptionRow) string {
	sum := new(big.Rat)
	for _, row := range rows {
		sum.Add(sum, ratOf(row.Value))
	}
	return decimalText(sum)
}

func TestPeriodsBandsAndAdjoiningRangesAddUpToTheWhole(t *testing.T) {
	t.Parallel()
	tariff := &buckets.Tariff{Bands: map[string]string{"day": "Mon-Fri 07:10-22:00", "night": "23:00-02:30"}, Holidays: []string{"2021-11-01"}}
	eachMeter(t, func(t *testing.T, s *meterScene) {
		q := s.someRange()
		whole := sumOf(s.ask(q, request{}))
		expect(t, "periods", sumOf(s.ask(q, request{Step: s.someStep()})), whole)
		expect(t, "gas days", sumOf(s.ask(q, request{Step: "day", Offset: "6h"})), whole)
		expect(t, "bands", sumOf(s.ask(q, request{Step: s.someStep(), Tariff: tariff})), whole)
		cut := q.From.Add(time.Duration(1+s.random.Int64N(q.To.Sub(q.From).Milliseconds()-1)) * time.Millisecond)
		expect(t, "two ranges", sumOf(append(s.ask(buckets.Query{From: q.From, To: cut}, request{}), s.ask(buckets.Query{From: cut, To: q.To}, request{})...)), whole)
	})
}

func TestACompleteRowOfAnOrderlyMeterIsTheTrueUse(t *testing.T) {
	t.Parallel()
	complete := 0
	eachMeter(t, func(t *testing.T, s *meterScene) {
		if !s.isOrderly {
			return
		}
		for range 5 {
			for _, row := range s.ask(s.someRange(), request{Step: s.someStep(), Statuses: []string{"complete", "doubtful"}}) {
				truth := product(big.NewRat(s.used[row.To.Unix()]-s.used[row.From.Unix()], 100), s.model.multiplier)
				expect(t, fmt.Sprint(&s.model, " from ", row.From), figure(row), decimalText(truth)+" complete")
				complete++
			}
		}
	})
	if complete < 500 {
		t.Errorf("only %d rows are complete", complete)
	}
}
