package schema

import (
	"cmp"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

// november is after the times in these tests.
const november = 1793700000_000

func messageReader(t testing.TB, usage bool, mapping *Mapping) *MessageReader {
	t.Helper()
	r, err := decoder(t, Rules{}).NewMessageReader(usage, mapping)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// readMessage spells what becomes of each record of a message.
func readMessage(r *MessageReader, key, message string) string {
	var records []string
	r.Read([]byte(key), []byte(message), november, november, func(record *Record) {
		if r.usage {
			records = append(records, showUsage(record.Usage, record.Err))
		} else {
			records = append(records, showReading(record.Reading, record.Err))
		}
	})
	return strings.Join(records, " | ")
}

// fieldsOf makes a mapping's Fields of pairs such as "site=a,b".
func fieldsOf(pairs string) map[string][]string {
	fields := map[string][]string{}
	for pair := range strings.FieldsSeq(pairs) {
		name, paths, _ := strings.Cut(pair, "=")
		fields[name] = strings.Split(paths, ",")
	}
	return fields
}

// wantLike compares texts, where … in want stands for any text.
func wantLike(t *testing.T, input, got, want string) {
	t.Helper()
	rest, found := got, true
	for i, part := range strings.Split(want+"\x00", "…") {
		if i == 0 {
			rest, found = strings.CutPrefix(rest+"\x00", part)
		} else if found {
			_, rest, found = strings.Cut(rest, part)
		}
	}
	if !found {
		t.Errorf("%.200s:\n got %s\nwant %s", input, got, want)
	}
}

func TestTimesAsOtherProgramsWriteThemNeedNoSetting(t *testing.T) {
	for _, mapping := range []*Mapping{nil, {}} {
		r := messageReader(t, false, mapping)
		for spelling, want := range map[string]string{
			`1793613600123456`: "02T10:00:00.123", `1793613600123456789`: "02T10:00:00.123",
			`[2026,11,2,10,0]`: "02T10:00:00", `"2026-11-02 10:00:00 UTC"`: "02T10:00:00", `"2026-11-02 10:00:00 +0000 UTC"`: "02T10:00:00",
			`"2026-11-02T10:00+01:00[Europe/Paris]"`: "02T09:00:00", `"2026/11/02 24:00"`: "03T00:00:00",
			`"20261102100000"`: "02T10:00:00", `"02/Nov/2026:10:00:00 +0100"`: "02T09:00:00",
		} {
			wantLike(t, spelling, readMessage(r, "", `{"site":"S","value":1,"time":`+spelling+`}`), "S// 2026-11-"+want+"Z 1")
		}
		for _, spelling := range []string{`[2026,13,2,10,0]`, `"2026/11/02 24:01"`, `"2026-11-02 10:00:00 CST"`, `"02/11/2026"`} {
			wantLike(t, spelling, readMessage(r, "", `{"site":"S","value":1,"time":`+spelling+`}`), "bad_time…time_format")
		}
	}
}

func TestEachRecordOfAnArrayOrOfLinesIsJudgedOnItsOwn(t *testing.T) {
	const a, b, bad = `{"key":"a"}`, `{"key":"b"}`, `{"key":"c","count":-1}`
	for _, mapping := range []*Mapping{nil, {}} {
		r := messageReader(t, true, mapping)
		for _, c := range []struct{ message, want, rejected string }{
			{"[" + a + "," + bad + "," + b + "]", "…a+1 | bad_value: record 2: count… | …b+1", "[" + bad + "]"},
			{"\uFEFF" + a + "\r\n\r\n" + bad + "\r\n{\"key\":\n", "…a+1 | bad_value: record 2… | malformed: record 3…", bad + "\n{\"key\":"},
			{"[7," + a + "]", "malformed: record 1… | …a+1", "[7]"},
			{"[]", "filtered", ""},
			// An object inside a damaged document must not pass for a record.
			{"{\"batch\": [\n" + a + "\n", "malformed: invalid JSON…", ""},
			{"[" + strings.Repeat(a+",", MaxMessageRecords) + a + "]", "too_large: more than 20000 records in one message; send smaller batches", ""},
		} {
			wantLike(t, c.message, readMessage(r, "", c.message), c.want)
			if got := string(r.Rejected([]byte(c.message))); c.rejected != "" && got != c.rejected {
				t.Errorf("%q: the rejected part is %q, want %q", c.message, got, c.rejected)
			}
		}
	}
}

func TestAMappingFindsTheFieldsOfAReading(t *testing.T) {
	const at = " 2026-11-02T10:00:00Z "
	batch := Mapping{Each: "metrics", Fields: fieldsOf("site=host meter=tags.id time=timestamp values.kwh=fields.kwh")}
	filtered := Mapping{Only: map[string][]string{"kind": {"water-*", "gas"}}, Constants: map[string]string{"meter": "m", "time": "2026-11-02 10:00"}}
	local := Mapping{Fields: fieldsOf("site=a,b time=day,clock"), TimeFormat: "%d/%m/%Y %H:%M", Timezone: "Europe/Paris", Decimal: ","}
	const metric = `{"tags":{"id":"a"},"fields":{"kwh":1.5,"state":"ok","leak":false},"timestamp":1793613600}`
	for _, c := range []struct {
		Mapping
		message, want string
	}{
		{batch, `{"metrics":[` + metric + `]}`, "/a/" + at + "kwh=1.5"},
		{batch, metric, "/a/" + at + "kwh=1.5"},
		{batch, `{"host":"h","timestamp":5,"metrics":[` + metric + `,{"fields":{}}]}`, "h/a/" + at + "kwh=1.5 | missing_field: record 2…fields.kwh…"},
		{batch, `{"metric":[` + metric + `]}`, "missing_field…check each"},
		{Mapping{}, `{"metrics":[` + metric + `]}`, "missing_field…set each to its name"},
		{filtered, `{"kind":"water-2","value":3}`, "/m/" + at + "3"},
		{filtered, `{"kind":"gas2","value":3}`, "filtered"},
		{filtered, `{"value":3}`, "filtered"},
		{local, `{"a":"x","b":7,"day":"2/11/2026","clock":"11:00","value":"1.234,5"}`, "x:7//" + at + "1234.5"},
		{local, `{"a":"x","b":7,"day":"2/11/2026","clock":"11:00","value":1.234}`, "x:7//" + at + "1.234"},
		{local, `{"a":"x","b":7,"day":"2/11/2026","clock":"11:00","value":"1.5"}`, "bad_value…decimal…"},
		{local, `{"a":"x","day":"2/11/2026","clock":"11:00","value":1}`, "missing_field…though other parts are there"},
		{local, `{"a":"x","b":7,"day":"2026-11-02","clock":"11:00","value":1}`, "bad_time…does not fit time_format…"},
		{Mapping{}, `{"site":"S","time":"2026-11-02","value":"0,173"}`, "bad_value…set decimal…"},
		{Mapping{Fields: fieldsOf("value=data.1"), TimeFormat: "unix_us"}, `{"site":"S","time":1793613600000000,"data":[1,2]}`, "S//" + at + "2"},
	} {
		wantLike(t, c.message, readMessage(messageReader(t, false, &c.Mapping), "", c.message), c.want)
	}
}

func TestAnInvalidMappingNamesItsKey(t *testing.T) {
	for want, mapping := range map[string]Mapping{
		"fields.sight: no such field":    {Fields: fieldsOf("sight=a")},
		"fields.value: cannot be a list": {Fields: fieldsOf("value=a,b")},
		"constants.site: the field":      {Fields: fieldsOf("site=a"), Constants: map[string]string{"site": "S"}},
		"constants.value: ":              {Constants: map[string]string{"value": "x"}},
		"time_format: must have a year":  {TimeFormat: "%d/%m"},
		"time_format: has %I without %p": {TimeFormat: "%Y-%m-%d %I:%M"},
		"timezone: ":                     {Timezone: "Mars/Base"},
		"decimal: ":                      {Decimal: ";"},
		"each: cannot be used":           {Each: "a", Format: "debezium"},
		"only.kind: needs a pattern":     {Only: map[string][]string{"kind": {}}},
	} {
		if _, err := decoder(t, Rules{}).NewMessageReader(false, &mapping); !strings.HasPrefix(fmt.Sprint(err), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

// The plain decoder shares no code with a mapping for finding fields, and serves as the model.
func TestARenamedAndNestedRecordMeansWhatThePlainOneMeans(t *testing.T) {
	random, plain := rand.New(rand.NewPCG(14, 1)), decoder(t, Rules{})
	mapped := messageReader(t, false, &Mapping{Each: "x.list", Fields: fieldsOf("site=head.s meter=m.0 time=t value=deep.er.v values.p=p attributes.q=q")})
	pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
	accepted := 0
	for range 2000 {
		site, meter := pick(`"S"`, `7.0`, `"水\u00e9"`, `null`, `true`), pick(`"M"`, `""`, `null`, `12`)
		at := pick(`"2026-03-01"`, `1772935200.5`, `"2026-03-01T10:00:00+08:00"`, `"soon"`, `null`, `"2031-01-01"`)
		value, peak := pick(randomNumber(random), `"`+randomNumber(random)+`"`, `null`, `"x"`), pick(`1.50`, `null`, `"2"`)
		r, err := plain.Reading(fmt.Appendf(nil, `{"site":%s,"meter":%s,"time":%s,"value":%s,"values":{"p":%s},"attributes":{"q":"ok"}}`, site, meter, at, value, peak), november, november)
		message := fmt.Sprintf(`{"head":{"s":%s},"x":{"list":[{"m":[%s],"t":%s,"deep":{"er":{"v":%s}},"p":%s,"q":"ok"}]}}`, site, meter, at, value, peak)
		mapped.Read(nil, []byte(message), november, november, func(record *Record) {
			if (err == nil) != (record.Err == nil) || err == nil && showReading(r, nil) != showReading(record.Reading, nil) {
				t.Errorf("%s:\n got %s\nwant %s", message, showReading(record.Reading, record.Err), showReading(r, err))
			}
		})
		if err == nil {
			accepted++
		}
	}
	if accepted < 200 {
		t.Errorf("only %d records were sound", accepted)
	}
}

func FuzzMapping(f *testing.F) {
	f.Add(`{"metrics":[{"id":"a","t":1793613600,"v":"1,5"},7]}`, "metrics", "t", "", ",", false)
	f.Add("{\"id\":1,\"t\":\"2/11/2026\",\"v\":1}\n{}", "", "t", "%d/%m/%Y", "", true)
	f.Add(changeEvent("u", `{"id":"a","t":1772992800000,"v":"ITQ="}`, `{"id":"b","t":20000,"v":"/w=="}`), "debezium", "t", "", "", false)
	f.Fuzz(func(t *testing.T, message, each, timePath, timeFormat, mark string, usage bool) {
		mapping := Mapping{Each: each, Fields: fieldsOf("site=id value=v"), TimeFormat: timeFormat, Decimal: mark}
		if usage {
			mapping.Fields = fieldsOf("key=id count=v")
		}
		if mapping.Fields["time"] = strings.Split(timePath, ","); each == "debezium" {
			mapping.Each, mapping.Format = "", each
		}
		r, err := decoder(t, Rules{}).NewMessageReader(usage, &mapping)
		if err != nil {
			return
		}
		plain, visits, rejections := decoder(t, Rules{}), 0, 0
		r.Read(nil, []byte(message), november, november, func(record *Record) {
			var got, want string
			switch visits++; {
			case errors.Is(record.Err, ErrFiltered):
			case record.Err != nil:
				rejections++
				wantRejection(t, message, record.Err, cmp.Or(rejectionOf(record.Err), &Rejection{}).Reason, "")
			case usage:
				got, want = showUsage(plain.Usage(marshal(t, record.Usage.Event()), november, november)), showUsage(record.Usage, nil)
			default:
				got, want = showReading(plain.Reading(marshal(t, record.Reading.Message()), november, november)), showReading(record.Reading, nil)
			}
			if got != want {
				t.Errorf("%s is read as %s once it is posted", want, got)
			}
		})
		if visits == 0 || rejections > 0 && len(message) > 0 && len(r.Rejected([]byte(message))) == 0 {
			t.Errorf("%d records were visited, and %d rejected ones have no dead letter", visits, rejections)
		}
	})
}
