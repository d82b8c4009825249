package schema

import (
	"math/rand/v2"
	"testing"
	"time"
)

func zone(t testing.TB, name string) *time.Location {
	t.Helper()
	z, err := time.LoadLocation(name)
	if err != nil {
		t.Fatal(err)
	}
	return z
}

func TestTimeSpellings(t *testing.T) {
	shanghai := zone(t, "Asia/Shanghai")
	for want, spellings := range map[string][]string{
		"2026-03-08T10:00:00+08:00": {
			"2026-03-08T02:00:00Z", "2026-03-08t02:00:00z", "2026-03-08 07:30:00+05:30", "2026-03-07T21:00:00-0500",
			"2026-03-08 10:00:00+08", "2026-03-08 10:00:00 +0800", "2026-03-08 10:00:00", "2026-03-08T10:00", "2026/3/8 10:0:0",
			"1772935200", "1772935200000", "1.7729352e9", " 1772935200.0\n",
		},
		"2026-03-08T10:00:00.123+08:00": {"2026-03-08T02:00:00.123999999999Z", "1772935200.1239", "1772935200123"},
		"2026-03-08T00:00:00+08:00":     {"2026-03-08", "2026/03/08", "2026-3-8", "20260308"},
		"2017-01-01T07:59:59.999+08:00": {"2016-12-31T23:59:60Z"},
		"1970-01-01T07:59:59.999+08:00": {"-0.0001"},
		"5138-11-16T17:46:39+08:00":     {"99999999999"},
		"1973-03-03T17:46:40+08:00":     {"100000000000"},
	} {
		for _, s := range spellings {
			if got, err := ParseTime(s, shanghai); err != nil || got.Format(time.RFC3339Nano) != want {
				t.Errorf("%q = %v, %v; want %s", s, got, err, want)
			}
		}
	}
	for _, s := range []string{
		"", "today", "0000-00-00", "2026-02-29", "2026-13-01", "20261308", "03/08/2026", "2026-03/08", "2026-03", "2026-03-08T",
		"2026-03-08 24:00:01", "2026-03-08 10:00:00 CST", "2026-03-08 10:00:00 08:00", "2026-03-08T10:00:00.Z", "1e30", "20261302100000", "[2026,2,30]", "[2026,3,8,10]",
	} {
		_, err := ParseTime(s, shanghai)
		wantRejection(t, s, err, ReasonBadTime, "")
	}
}

func TestAnAmbiguousLocalTimeIsRejectedUnlessItsDateSuffices(t *testing.T) {
	record := []byte(`{"site":"s","time":"2024-10-27 02:30:00","value":1}`)
	rules := Rules{Zone: zone(t, "Europe/Amsterdam")}
	_, err := decoder(t, rules).Reading(record, 0, now)
	wantRejection(t, "hourly slots", err, ReasonBadTime, "ambiguous")
	if _, err := decoder(t, rules).Usage([]byte(`{"key":"k","time":"2024-10-27 02:30:00"}`), 0, now); err != nil {
		t.Errorf("a use: %v", err)
	}
	rules.CalendarSlots = true
	if r, err := decoder(t, rules).Reading(record, 0, now); err != nil || utc(r.Time) != "2024-10-27T00:30:00Z" {
		t.Errorf("daily slots: %v, %v", r, err)
	}
}

func TestASkippedLocalTimeKeepsItsDate(t *testing.T) {
	for _, test := range []struct {
		zone, text    string
		calendarSlots bool
		want          string
	}{
		{"America/Sao_Paulo", "2018-11-04", false, "2018-11-04T01:00:00-02:00"},
		{"America/Sao_Paulo", "2018-11-04 00:00:00", true, "2018-11-04T01:00:00-02:00"},
		{"America/Sao_Paulo", "2018-11-04 00:00:00", false, ""},
		{"America/Havana", "2024-11-03", false, "2024-11-03T00:00:00-04:00"},
		{"America/Nuuk", "2024-03-30 23:30:00", true, "2024-03-30T22:59:59-02:00"},
		{"Pacific/Apia", "2011-12-30", true, ""},
	} {
		z := zone(t, test.zone)
		ms, err := decoder(t, Rules{CalendarSlots: test.calendarSlots}).ReadingTime([]byte(test.text), z)
		if test.want == "" {
			wantRejection(t, test.text, err, ReasonBadTime, "does not exist")
		} else if got := time.UnixMilli(ms).In(z).Format(time.RFC3339); err != nil || got != test.want {
			t.Errorf("%v: got %s, %v", test, got, err)
		}
	}
}

func TestLocalTimesAreRightOrAmbiguous(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, name := range []string{"Europe/Amsterdam", "America/St_Johns", "Australia/Lord_Howe", "Africa/Casablanca"} {
		z := zone(t, name)
		for range 2000 {
			change, _ := time.Unix(7e8+random.Int64N(1e9), 0).In(z).ZoneBounds()
			want := change.Add(time.Duration(random.IntN(6*3600)-3*3600) * time.Second)
			s, twice := want.Format(time.DateTime), false
			for _, shift := range []time.Duration{-time.Hour, -time.Hour / 2, time.Hour / 2, time.Hour} {
				twice = twice || want.Add(shift).Format(time.DateTime) == s
			}
			if got, err := ParseTime(s, z); twice {
				wantRejection(t, s, err, ReasonBadTime, "ambiguous")
			} else if err != nil || !got.Equal(want) {
				t.Fatalf("%s in %s = %v, %v", s, name, got, err)
			}
		}
	}
}

func FuzzTime(f *testing.F) {
	for _, s := range []string{"2026-03-08T10:00:00.5+08:00", "2024-10-27 02:30:00", "2026/3/8", "20260308", "1772935200.5"} {
		f.Add(s)
	}
	z := zone(f, "Europe/Amsterdam")
	f.Fuzz(func(t *testing.T, s string) {
		got, err := ParseTime(s, z)
		if err != nil {
			wantRejection(t, s, err, ReasonBadTime, "")
		}
		want, libraryErr := time.Parse(time.RFC3339, s)
		strict := libraryErr == nil && want.Format(time.RFC3339Nano) == s && want.Year() > 1 && want.Year() < 9999
		if _, offset := want.Zone(); strict && err != nil && max(offset, -offset) < 24*3600 {
			t.Fatalf("%q: %v", s, err)
		}
		if err == nil && libraryErr == nil && got.UnixMilli() != want.UnixMilli() {
			t.Fatalf("%q = %v, want %v", s, got, want)
		}
	})
}
