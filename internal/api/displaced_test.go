package api

import (
	"fmt"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/schema"
)

const (
	sound     = `"caveats":[]`
	displaced = `"caveats":[{"code":"readings_displaced"`
)

// hourly returns a value of 1 for each hour of a day.
func hourly(site, date string) (records string) {
	for hour := range 24 {
		records += fmt.Sprintf(`{"site":%q,"time":"%s %02d:00:00","value":1}`+"\n", site, date, hour)
	}
	return records
}

func (r *meterRig) acknowledge(names ...string) {
	r.t.Helper()
	_, err := (&caveat.Source{Store: r.store, Now: time.Now}).Acknowledge(r.t.Context(), names)
	r.check(err)
}

// acknowledgeAnswer does what an answer's caveat says.
func (r *meterRig) acknowledgeAnswer(target string) {
	r.t.Helper()
	body := r.get(target).Body.String()
	ids := regexp.MustCompile(`--acknowledge ([0-9a-f,]+)`).FindStringSubmatch(body)
	if ids == nil {
		r.t.Fatalf("%s names nothing to acknowledge: %s", target, body)
	}
	r.acknowledge(strings.Split(ids[1], ",")...)
}

func TestReadingsThatShareASlotAreAllKept(t *testing.T) {
	r := newMeterRigKeeping(t, 4, true)
	r.write(hourly("S1", "2026-01-05") + hourly("S2", "2026-01-05"))
	r.expect("readings?site=S1&step=day&agg=sum", 200, `"value":24,"count":24}]}],"next":"",`+sound)
	r.write(`{"site":"S1","time":"2026-01-05","value":7}
		{"site":"S1","time":"2026-01-05 02:00:00","erase":true}
		{"site":"S1","time":"2026-01-05 02:30:00","erase":true}`)
	const early = "site=S1&to=2026-01-05T04:00:00%2B01:00"
	for range 2 {
		r.expect("readings?site=S1&step=day&agg=sum", 200, `"value":29,"count":23}]}],"next":"",`+sound)
		r.expect("readings?format=csv&step=hour&agg=max&"+early, 200,
			"count\nS1,,,2026-01-05T00:00:00+01:00,7,1\nS1,,,2026-01-05T01:00:00+01:00,1,1\nS1,,,2026-01-05T03:00:00+01:00,1,1\n")
		r.expect("readings/latest?"+early, 200, `[{"time":"2026-01-05T03:00:00+01:00","value":1}]`)
		r.expect("readings/gaps?"+early, 200, `"gaps":[]`)
		r.expect("readings/gaps?every=1h&"+early, 200, `"gaps":[{"from":"2026-01-05T02:00:00+01:00","to":"2026-01-05T03:00:00+01:00","slots":1}]`)
		r.check(r.store.Seal(t.Context(), time.Now().AddDate(9, 0, 0)))
	}
}

func TestAnAnswerThatLostAReadingSaysSo(t *testing.T) {
	r := newMeterRig(t, 4)
	r.write(hourly("S2", "2026-01-05") + `{"site":"S2","time":"2026-01-04","value":1}
		{"site":"S2","time":"2026-01-06","value":1}
		{"site":"S1","time":"2026-01-05","value":1}`)
	r.expect("readings?site=S2&from=2026-01-05&to=2026-01-05&step=day&agg=sum", 200, `"value":1,"count":1}]}],"next":"",`+displaced)
	r.expect("readings", 200, `For the site \"S2\", a reading, correction or erase lost to another of a different time in the slot of 2026-01-05.`)
	r.expect("readings?format=csv&caveats=true", 200, "set readings.keep to all")
	for target, want := range map[string]string{
		"readings?to=2026-01-04": sound, "readings?from=2026-01-06": sound, "readings?site=S1": sound, "series": sound,
		"readings?limit=1": sound, "readings?limit=2": displaced, "readings?limit=1&step=all&agg=sum&combine=sum": displaced,
		"readings/latest?to=2026-01-05": displaced, "readings/gaps?every=1h": displaced, "caveats": `"site":"S2"`,
	} {
		r.expect(target, 200, want)
	}
}

func TestACorrectionOrEraseThatLosesItsSlotIsFlagged(t *testing.T) {
	r := newMeterRig(t, 4)
	for site, mend := range map[string]string{"corrected": `"value":10`, "erased": `"erase":true`} {
		write := func(at, content string) { r.write(fmt.Sprintf(`{"site":%q,"time":%q,%s}`, site, at, content)) }
		target := "readings?site=" + site
		write("2026-01-05 06:00:00", `"value":9999`)
		write("2026-01-05 06:00:00", `"value":9999`)
		r.expect(target, 200, sound)
		write("2026-01-05", mend)
		r.expect(target, 200, `"value":9999}]}],"next":"",`+displaced)

		r.acknowledgeAnswer(target)
		write("2026-01-05 06:00:00", mend)
		r.expect(target, 200, map[string]string{"corrected": `"value":10}]`, "erased": `"points":[]`}[site]+`}],"next":"",`+sound)
		write("2026-01-05 05:00:00", `"value":5`)
		r.expect(target, 200, displaced)
	}
}

func TestManyDisplacedSeriesFlagNoOtherAndCanBeAcknowledged(t *testing.T) {
	r := newMeterRig(t, 1)
	r.flush(func(add func(*schema.Reading)) {
		for site := range 520 {
			for _, ms := range []int64{1e12, 1e12 + 1} {
				add(&schema.Reading{Site: fmt.Appendf(nil, "S%03d", site), Time: ms, HasValue: true})
			}
		}
	})
	r.write(`{"site":"T","time":"2001-09-09","value":1}`)
	r.expect("readings?site=T", 200, sound)
	r.expect("readings/latest?limit=5", 200, "More series or times of this answer")
	r.expect("caveats", 200, "There are 520 such causes")

	r.acknowledgeAnswer("readings?site=S519")
	r.expect("readings?site=S519", 200, sound)
	r.expect("readings?site=S518", 200, displaced)
	r.acknowledge(caveat.ReadingsDisplaced)
	r.expect("caveats", 200, sound)
	if left := r.client.Keys(t.Context(), "*#displaced").Val(); len(left) > 0 {
		t.Errorf("%q is left", left)
	}
}

func TestWhatTheFirstReleaseDisplacedFlagsEveryReading(t *testing.T) {
	r := newMeterRig(t, 1)
	r.write(hourly("S1", "2026-01-05"))
	r.write(`{"site":"S1","time":"2026-01-05 00:30:00","value":1}`)
	r.expect("readings?site=S2", 200, sound)
	for _, want := range []string{"dropped 2 readings", "dropped 4 readings"} {
		r.check(r.client.HIncrBy(t.Context(), "meters:#tallies", "displaced", 2).Err()) // as that release counts them
		r.expect("readings?site=S2", 200, want)
		r.acknowledgeAnswer("readings?site=S2")
		r.expect("readings?site=S2", 200, sound)
		r.expect("readings?site=S1", 200, displaced)
	}
}

func TestTheSignOfDisplacedReadingsExpiresWithThem(t *testing.T) {
	r := newMeterRig(t, 4)
	recent := time.Now().AddDate(0, 0, -3).UnixMilli() / 3600_000 * 3600_000
	r.write(hourly("old", "2020-01-05"))
	r.flush(func(add func(*schema.Reading)) {
		add(&schema.Reading{Site: []byte("recent"), Time: recent, HasValue: true})
		add(&schema.Reading{Site: []byte("recent"), Time: recent + 1, HasValue: true})
	})
	r.store.Retention, r.store.SetsRetention = store.Retention{ReadingDays: 30}, true
	_, err := r.store.Sweep(t.Context())
	r.check(err)
	if body := r.get("caveats").Body.String(); strings.Contains(body, `"site":"old"`) || !strings.Contains(body, `"site":"recent"`) {
		t.Errorf("the open causes are %s", body)
	}
}
