package rows

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
	"github.com/tallymeter/tallymeter/schema"
)

func textSpec(text string, m Mapping) CSVSpec {
	m.Cutoff, m.Zone = math.MaxInt64, cmp.Or(m.Zone, time.UTC)
	return CSVSpec{Name: "f.csv", Mapping: m, Now: time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC), Open: func(o csvfile.Options) (*csvfile.Reader, error) {
		return csvfile.NewReader(strings.NewReader(text), o)
	}}
}

// readCSV spells each row's outcome.
func readCSV(t *testing.T, text string, m Mapping) (outcomes []string, err error) {
	file, err := SurveyCSV(t.Context(), textSpec(text, m))
	if err != nil {
		return nil, err
	}
	pass, err := file.Rows(func(m Mapping) (*Decoder, error) { return NewDecoder(m, schema.Rules{}) })
	if err != nil {
		return nil, err
	}
	defer pass.Close()
	at := func(ms int64) string { return time.UnixMilli(ms).UTC().Format("2006-01-02T15:04") }
	for err = pass.Next(t.Context()); err == nil; err = pass.Next(t.Context()) {
		switch r, u := pass.Reading, pass.Usage; {
		case pass.IsRejected():
			outcomes = append(outcomes, string(RejectionOf(pass.Skip).Reason))
		case pass.Skip != nil:
			outcomes = append(outcomes, pass.Skip.Error())
		case u != nil:
			outcomes = append(outcomes, fmt.Sprintf("%s %s %d", u.Uses[0].Key, at(u.Time), u.Uses[0].Count))
		default:
			outcomes = append(outcomes, fmt.Sprintf("%s %s %v", r.Meter, at(r.Time), r.Value))
		}
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return outcomes, err
}

func wantOutcomes(t *testing.T, text string, m Mapping, want ...string) {
	t.Helper()
	if got, err := readCSV(t, text, m); err != nil || !slices.Equal(got, want) {
		t.Errorf("%q\ngave %q, %v\nwant %q", text, got, err, want)
	}
}

var savedAgain = []string{
	"meter,time,value\n0123,2023-10-22 14:00,0.173\n0123,2023-11-01 00:00,1234.5\n",
	"\ufeffsep=;\r\nmeter;time;value\r\n=\"0123\";22/10/2023 14:00;0,173\r\n=\"0123\";01/11/2023 00:00;1.234,5\r\n",
	"Export of 1 December\n\n Value \tMETER\tTime\n0.173\t0123\t10/22/2023 2:00 PM\n\t\t\n\"1,234.5\"\t0123\t11/1/2023 12:00 AM\n\nMade with love\n",
	"Meter;Date;Time;Value;Note\n;;;kWh;\n0123;22.10.2023;14:00;0,173;\"a;\nb\"\n0123;01.11.2023;00:00;1 234,5\nTotal;;;1234,673;\n",
	"meter|time|value\r0123|22-Oct-2023 14:00|1.73E-01\rmeter|time|value\r0123|01-Nov-2023 00:00|1234.50",
}

func TestAFileSavedAgainGivesTheSameRecords(t *testing.T) {
	want := []string{"0123 2023-10-22T14:00 0.173", "0123 2023-11-01T00:00 1234.5"}
	for _, text := range savedAgain {
		got, err := readCSV(t, text, Mapping{})
		if got = slices.DeleteFunc(got, func(s string) bool { return s == "blank" }); err != nil || !slices.Equal(got, want) {
			t.Errorf("%q\ngave %q, %v", text, got, err)
		}
	}
	byNumber := Mapping{Columns: Columns{Meter: "3", Time: "1", Value: "2"}}
	wantOutcomes(t, "2023-10-22 14:00,0.173,0123\n2023-11-01,1234.5,0123\n", byNumber, want...)
}

func TestAFileThatCanBeReadInTwoWaysIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"meter,time,value\nm,01/02/2026,1\nm,02/02/2026,1\n":              `time_format: f.csv: line 2: the date "01/02/2026" can be 1 February 2026 or 2 January 2026`,
		"meter,time,value\nm,13/02/2026,1\nm,02/14/2026,1\n":              "time_format: f.csv: line 3",
		"meter;time;value\nm;2026-01-01;381,000\nm;2026-01-02;382\n":      `decimal: f.csv: line 2: "381,000" is 381000`,
		"meter;time;value\nm;2026-01-01;1.250\n":                          `decimal: f.csv: line 2: "1.250"`,
		"meter;time;value\nm;2026-01-01;1.5\nm;2026-01-02;2,5\n":          "line 3 has \"2,5\" with a decimal comma",
		"meter,time,value,Value\nm,2026-01-01,1,2\n":                      `the header has "value" twice`,
		"meter,time,kwh\nm,2026-01-01,1\n":                                "it has no value",
		"meter,time,value\nZ\xe4hler,2026-01-01,1\n":                      "encoding: f.csv: line 2",
		"meter,time,value\n\"m,2026-01-01,1\nm,2026-01-02,2\n":            "line 2: a quote is opened and never closed",
		"meter,time,value\n" + strings.Repeat("m", csvfile.MaxRowBytes+1): "line 2: the row is longer than 1 MiB",
	} {
		if got, err := readCSV(t, text, Mapping{}); !strings.Contains(fmt.Sprint(err), want) || got != nil {
			t.Errorf("%.80q\ngave %q, %v\nwant %s", text, got, err, want)
		}
	}
}

func TestALateRowSettlesTheDatesAndNumbersAboveIt(t *testing.T) {
	text := "meter;time;value\n" + strings.Repeat("m;01/02/2026;1,250\n", settledRows+1) + "m;01/13/2026;0,5\n"
	if got, err := readCSV(t, text, Mapping{}); err != nil || got[0] != "m 2026-01-02T00:00 1.25" {
		t.Errorf("got %.1q, %v", got[:min(len(got), 1)], err)
	}
}

func TestRowsWithNoNumberAreBlank(t *testing.T) {
	wantOutcomes(t, "meter,time,value\nm,2026-01-01,\nm,2026-01-02,-\nm,2026-01-03,NaN\nm,2026-01-04,n/a\nm,2026-01-05,x\nm,2026-01-06,1,5\n", Mapping{},
		"blank", "blank", "blank", "blank", "bad_value", "malformed")
}

func TestAUseWithABlankCountIsRejected(t *testing.T) {
	wantOutcomes(t, "key,time,count\nk,2026-01-01,0\nk,2026-01-02,\nk,2026-01-03,n/a\n,,\nk,2026-01-04,2\n", Mapping{Usage: true},
		"k 2026-01-01T00:00 0", "missing_field", "missing_field", "k 2026-01-04T00:00 2")
	wantOutcomes(t, "key,time\nk,2026-01-01\n", Mapping{Usage: true}, "k 2026-01-01T00:00 1")
}

func TestASpreadsheetsNumberForADayIsNamedInItsRejection(t *testing.T) {
	file, err := SurveyCSV(t.Context(), textSpec("meter,time,value\nm,46023.5,1\n", Mapping{}))
	if err != nil {
		t.Fatal(err)
	}
	rules := schema.Rules{Earliest: time.Date(1990, 1, 1, 0, 0, 0, 0, time.UTC)}
	pass, err := file.Rows(func(m Mapping) (*Decoder, error) { return NewDecoder(m, rules) })
	if err != nil {
		t.Fatal(err)
	}
	defer pass.Close()
	if err := pass.Next(t.Context()); err != nil || !strings.Contains(fmt.Sprint(pass.Skip), "format the column as a date") {
		t.Errorf("the row gave %v, %v", pass.Skip, err)
	}
}

func TestTheOrderOfRowsDecidesAClockTimeThatOccursTwice(t *testing.T) {
	zone, err := time.LoadLocation("Europe/Brussels")
	if err != nil {
		t.Fatal(err)
	}
	// Each row is a meter, a clock time, and the time in UTC that it means.
	inTime := []string{"a 01:30 28T23:30", "b 01:30 28T23:30", "a 02:00 29T00:00", "b 02:00 29T00:00", "a 02:30 29T00:30",
		"a 02:00 29T01:00", "b 02:00 29T01:00", "a 02:30 29T01:30", "a 03:00 29T02:00"}
	byClock := []string{"a 01:30 28T23:30", "a 02:00 29T00:00", "a 02:00 29T01:00", "a 02:30 29T00:30", "a 02:30 29T01:30", "a 03:00 29T02:00"}
	newestFirst := slices.Clone(inTime)
	slices.Reverse(newestFirst)
	for _, rows := range [][]string{inTime, byClock, newestFirst} {
		text, want := "meter,time,value\n", []string{}
		for _, row := range rows {
			parts := strings.Fields(row)
			text, want = text+parts[0]+",2023-10-29 "+parts[1]+",1\n", append(want, parts[0]+" 2023-10-"+parts[2]+" 1")
		}
		wantOutcomes(t, text, Mapping{Zone: zone}, want...)
	}
	wantOutcomes(t, "meter,time,value\na,2023-10-29 02:00,\na,2023-10-29 02:00,1\nb,2023-10-29 02:00,1\n", Mapping{Zone: zone},
		"blank", "a 2023-10-29T01:00 1", "bad_time")
}

// FuzzCSV wants any bytes to give rows or a Fault, and the rows not to depend on how lines end.
func FuzzCSV(f *testing.F) {
	for _, text := range savedAgain {
		f.Add(text, false)
	}
	f.Add("date,key,count\n2026-01-01,'=k,3\n", true)
	f.Add("site,time,values,attributes\ns,2023-10-29 02:00,\"{\"\"a\"\":1}\",\"{\"\"u\"\":\"\"x\"\"}\"\ns,2023-10-29 02:00,,{}\n", false)
	zone, err := time.LoadLocation("Europe/Brussels")
	if err != nil {
		f.Fatal(err)
	}
	f.Fuzz(func(t *testing.T, text string, usage bool) {
		m := Mapping{Usage: usage, Zone: zone}
		got, err := readCSV(t, text, m)
		_, suggestErr := SuggestJob(textSpec(text, m), nil)
		for _, err := range []error{err, suggestErr} {
			if _, isFault := errors.AsType[*Fault](err); err != nil && !isFault {
				t.Fatalf("%v is no Fault", err)
			}
		}
		if err == nil && len(text) < 10_000 && !strings.ContainsAny(text, "\r\x00") && !strings.HasPrefix(text, "\xff") && !strings.HasPrefix(text, "\xfe") {
			wantOutcomes(t, strings.ReplaceAll(text, "\n", "\r\n"), m, got...)
		}
	})
}

func TestAnInputIsReadAsAMessageWouldBe(t *testing.T) {
	read := func(in CSVInput) string {
		var records []string
		in.Now = time.Date(2026, 12, 1, 0, 0, 0, 0, time.UTC)
		outcome, err := in.Each(t.Context(), func(r *schema.Reading, u *schema.Usage) error {
			if u != nil {
				records = append(records, fmt.Sprintf("%s %s", u.Uses[0].Key, u.ID))
			} else {
				records = append(records, fmt.Sprintf("%s %s %v", r.Meter, time.UnixMilli(r.Time).UTC().Format("15:04"), r.Value))
			}
			return nil
		})
		return fmt.Sprintf("%s %d %d %.20s %v", records, outcome.Blank, outcome.Filtered, outcome.Warning, err)
	}
	const gas = "meter;time;Menge;Einheit\nm;2026-01-01;1,5;m\xb3\nm;2026-01-01;17;kWh\nm;2026-01-02;-;m\xb3\n"
	all := schema.Mapping{Fields: map[string][]string{"value": {"Menge"}}, Timezone: "Europe/Berlin"}
	volumes := all
	volumes.Only = map[string][]string{"Einheit": {"m³"}}
	for want, in := range map[string]CSVInput{
		"[m 23:00 1.5] 1 1  <nil>":                                {Text: []byte(gas), Encoding: "latin1", Mapping: volumes},
		"[m 23:00 1.5 m 23:00 17] 1 0 different values sha <nil>": {Text: []byte(gas), Encoding: "latin1", Mapping: all},
		"[] 0 0  encoding: line 2":                                {Text: []byte(gas), Mapping: all},
		"[k 7] 0 0  line 3: ":                                     {Text: []byte("id,key,time\n7,k,2026-01-01\n8,k,soon\n"), Usage: true, Rules: schema.Rules{DedupeWindow: time.Hour}},
	} {
		if got := read(in); !strings.HasPrefix(got, want) {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}
