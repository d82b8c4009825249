package main

import (
	"encoding/json"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/schema"
)

// figures is an answer: numbers, each named by a site, a key or a time in Unix seconds.
type figures map[string]string

// question is one thing that users ask, in each side's own language.
type question struct {
	name string
	want figures
	// bySite says that the figures are named by their sites, and not by their times.
	bySite bool

	readings, consumption string // paths; consumption is empty if that route cannot ask it
	victoria              string
	victoriaLag           time.Duration // how long after a figure's time VictoriaMetrics stamps it
	clickHouse            string
}

const oneDay = 24 * time.Hour

// expectFigures allows no difference, unless the side computes in floats.
func expectFigures(what string, got, want figures, inFloats bool) {
	expect("the number of figures in "+what, len(got), len(want))
	for name, value := range want {
		if got[name] == "" {
			panic(what + " lacks " + name)
		}
		if inFloats {
			a, b := must(strconv.ParseFloat(got[name], 64)), must(strconv.ParseFloat(value, 64))
			if math.Abs(a-b) <= 1e-9*math.Abs(b)+1e-9 {
				continue
			}
		}
		expect(what+", "+name, must(schema.ParseDecimal(got[name])).String(), must(schema.ParseDecimal(value)).String())
	}
}

// ask returns the figures in Tallymeter's reply, and how long it took to arrive.
func (c *consumer) ask(path string, bySite bool) (figures, float64) {
	began := time.Now()
	body := c.body(path)
	took, got := millisSince(began), figures{}
	type point struct {
		Site       string
		Time, From time.Time
		Value      json.Number
	}
	var reply struct {
		Series []struct {
			point
			Points []point
		}
		Rows    []point
		Caveats []any
	}
	check(json.Unmarshal(body, &reply))
	expect("caveats of "+path, fmt.Sprint(reply.Caveats), "[]")
	add := func(site string, at time.Time, value json.Number) {
		if !bySite {
			site = fmt.Sprint(at.Unix())
		}
		if value != "" {
			got[site] = value.String()
		}
	}
	for _, s := range reply.Series {
		add(s.Site, s.Time, s.Value)
		for _, p := range s.Points {
			add(s.Site, p.Time, p.Value)
		}
	}
	for _, row := range reply.Rows {
		add(row.Site, row.From, row.Value)
	}
	return got, took
}

func secondsOfDay(day int) string { return fmt.Sprint(yearStart.AddDate(0, 0, day).Unix()) }

const (
	firstOfJune, firstOfJuly = 151, 181 // as days of the year
	asRegisters              = "&kind=register&every=1d"
)

func (r registers) oneYear() question {
	s, want := seriesOf(len(r)/2), figures{}
	for day, value := range r[len(r)/2] {
		want[secondsOfDay(day)] = hundredths(value)
	}
	return question{
		name: "one series' year", want: want,
		readings:   "/v1/readings?from=2025-01-01&to=2025-12-31&site=" + s.Site + "&meter=" + s.Meter + "&address=" + s.Address,
		victoria:   fmt.Sprintf(`export?start=%s&end=%s&match[]=kwh{site="%s"}`, secondsOfDay(0), secondsOfDay(364), s.Site),
		clickHouse: "SELECT toUnixTimestamp(time), value FROM reading WHERE site = '" + s.Site + "' AND time >= '2025-01-01' AND time < '2026-01-01' ORDER BY time",
	}
}

func (r registers) june() question {
	want := figures{}
	for i := range r {
		want[seriesOf(i).Site] = hundredths(r[i][firstOfJuly] - r[i][firstOfJune])
	}
	return question{
		name: "every series' June", want: want, bySite: true,
		readings:    "/v1/readings?from=2025-06-01&to=2025-06-30&step=month&agg=delta&limit=0",
		consumption: "/v1/consumption?from=2025-06-01&to=2025-06-30&limit=0" + asRegisters,
		victoria:    "query?query=delta(kwh[30d])&time=" + secondsOfDay(firstOfJuly),
		clickHouse: `SELECT site, max(value) - min(value) FROM reading WHERE time BETWEEN '2025-06-01' AND '2025-07-01'
			GROUP BY site, meter, address`,
	}
}

// fleetByDay gives the sum of each day's readings, and then the use between one day and the next.
func (r registers) fleetByDay() (sums, use question) {
	var totals [readingDays]int64
	for i := range r {
		for day, value := range r[i] {
			totals[day] += int64(value)
		}
	}
	sums = question{
		name: "the fleet's year by day", want: figures{},
		readings:   "/v1/readings?from=2025-01-01&to=2025-12-31&step=day&agg=sum&combine=sum",
		victoria:   fmt.Sprintf("query_range?query=sum(sum_over_time(kwh[1d]))&step=1d&start=%s&end=%s", secondsOfDay(0), secondsOfDay(364)),
		clickHouse: "SELECT toUnixTimestamp(toStartOfDay(time)) AS day, sum(value) FROM reading WHERE time >= '2025-01-01' AND time < '2026-01-01' GROUP BY day ORDER BY day",
	}
	use = question{
		name: "the fleet's use by day", want: figures{},
		readings:    "/v1/readings?from=2025-01-01&to=2025-12-30&step=day&agg=delta&combine=sum",
		consumption: "/v1/consumption?from=2025-01-01&to=2025-12-30&step=day&group_by=all" + asRegisters,
		victoria:    fmt.Sprintf("query_range?query=sum(delta(kwh[1d]))&step=1d&start=%s&end=%s", secondsOfDay(1), secondsOfDay(364)),
		victoriaLag: oneDay,
		// This is right only because no meter misses a day or is replaced.
		clickHouse: `SELECT day, leadInFrame(total) OVER (ORDER BY day ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) - total
			FROM (SELECT toUnixTimestamp(toStartOfDay(time)) AS day, sum(value) AS total FROM reading GROUP BY day) ORDER BY day LIMIT 364`,
	}
	for day, total := range totals {
		sums.want[secondsOfDay(day)] = schema.NewDecimal(total, -2).String()
		if day > 0 {
			use.want[secondsOfDay(day-1)] = schema.NewDecimal(total-totals[day-1], -2).String()
		}
	}
	return sums, use
}

func (r registers) latest() question {
	want := figures{}
	for i := range r {
		want[seriesOf(i).Site] = hundredths(r[i][readingDays-1])
	}
	return question{
		name: "every series' latest reading", want: want, bySite: true,
		readings: "/v1/readings/latest?limit=0",
		// This misses a meter that has been silent for a day, which Tallymeter finds.
		victoria:   "query?query=last_over_time(kwh[1d])&time=" + secondsOfDay(364),
		clickHouse: "SELECT site, argMax(value, time) FROM reading GROUP BY site, meter, address",
	}
}

// fleetQuestions are those that read every series.
func (r registers) fleetQuestions() []question {
	sums, use := r.fleetByDay()
	return []question{r.june(), sums, use, r.latest()}
}

func londonQuestions(data dataSet) []question {
	start := time.Date(2013, 1, 1, 0, 0, 0, 0, time.UTC)
	end := start.AddDate(1, 0, 0)
	one := question{
		name: "London: one series' year", want: figures{},
		readings:    "/v1/readings?from=2013-01-01&to=2013-12-31&site=MAC000002&meter=import&address=block-1",
		consumption: "/v1/consumption?from=2013-01-01&to=2013-12-31&site=MAC000002&step=30m&kind=interval&every=30m",
		victoria:    fmt.Sprintf(`export?start=%d&end=%d&match[]=kwh{site="MAC000002"}`, start.Unix(), end.Unix()-1),
		clickHouse:  "SELECT toUnixTimestamp(time), value FROM reading WHERE site = 'MAC000002' AND time >= '2013-01-01' AND time < '2014-01-01' ORDER BY time",
	}
	fleet := question{
		name: "London: the fleet's year by day", want: figures{},
		readings:    "/v1/readings?from=2013-01-01&to=2013-12-31&step=day&agg=sum&combine=sum",
		consumption: "/v1/consumption?from=2013-01-01&to=2013-12-31&step=day&group_by=all&kind=interval&every=30m",
		victoria:    fmt.Sprintf("query_range?query=sum(sum_over_time(kwh[1d]))&step=1d&start=%d&end=%d", start.Add(oneDay).Unix()-1, end.Unix()-1),
		victoriaLag: oneDay - time.Second,
		clickHouse:  "SELECT toUnixTimestamp(toStartOfDay(time)) AS day, sum(value) FROM reading WHERE time >= '2013-01-01' AND time < '2014-01-01' GROUP BY day ORDER BY day",
	}
	inUnits := map[string]int64{} // of 10^-7, of which every value is a whole number
	data(func(s buckets.Series, at time.Time, value string) {
		if s.Site == "MAC000002" {
			one.want[fmt.Sprint(at.Unix())] = value
		}
		inUnits[fmt.Sprint(at.Truncate(oneDay).Unix())] += int64(math.Round(1e7 * must(strconv.ParseFloat(value, 64))))
	})
	for day, units := range inUnits {
		fleet.want[day] = schema.NewDecimal(units, -7).String()
	}
	return []question{one, fleet}
}
