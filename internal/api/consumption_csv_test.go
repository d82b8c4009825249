package api

import (
	"encoding/csv"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"testing"
	"time"
)

func TestTextInABillStaysText(t *testing.T) {
	r := newBillingRig(t)
	r.write(`{"site":"=1+1","meter":"@a,\"b\"","address":"x;-2\\ 浦东","time":"2026-11-01","values":{"+f":-3}}`)
	r.saveCatalog("site,=name\n=1+1,\"-Jan\nPiet\"\n")
	r.configure("types: {any: {meters: ['*'], kind: interval, unit: =u}}\ntariffs: {t: {bands: {'@all': Mon-Sun}}}" + withCatalog)
	const day = "from=2026-11-01&to=2026-11-01&tariff=t"
	row := r.file("consumption?" + day)[0]
	for column, want := range map[string]string{
		"site": "'=1+1", "meter": `'@a,"b"`, "address": `x;'-2\ 浦东`, "field": "'+f", "unit": "'=u", "band": "'@all", "label.=name": "'-Jan\nPiet", "value": "-3",
	} {
		r.same(column, row[column], want)
	}
	b := r.wantBill(day, `=1+1 @a,"b" x;-2\ 浦东 +f @all -3 =u complete`)
	r.same("labels", b.Rows[0].Labels, "map[=name:-Jan\nPiet]")
}

func TestAFileIsNamedForWhatItHolds(t *testing.T) {
	r := newBillingRig(t)
	name := func(parameters string) string {
		return r.get("consumption?format=csv&" + november + parameters).Header().Get("Content-Disposition")
	}
	r.same("name", name("&site=../a%22b&step=day&status=partial"), "attachment; filename=consumption_---a-b_2026-11-01_2026-11-30_by-day_partial.csv")
}

func TestACaveatStandsOnJustTheRowsThatItTouches(t *testing.T) {
	r := newBillingRig(t)
	r.configure("types: {power: {meters: [E], kind: interval}}")
	for _, site := range []string{"S1", "S2"} {
		r.report(site+"/E", "2026-10-01", oneDay, strings.Repeat("1 ", 61))
	}
	r.reject("S1", "E", "2026-11-15")
	const months = "from=2026-10-01&to=2026-11-30&step=month"
	r.wantBill(months, "S1 E 31 complete; S1 E 30 doubtful records_rejected; S2 E 31 complete; S2 E 30 complete; caveat records_rejected")
	r.wantBill(months+"&group_by=all", "62 complete; 60 doubtful records_rejected; caveat records_rejected")
	r.wantBill(november+"&site=S2", "S2 E 30 complete")
	r.wantBill("from=2026-10-01&to=2026-10-31&site=S1", "S1 E 31 complete")
	flagged := func(parameters string) (flags []bool) {
		for _, row := range r.file("consumption?" + parameters) {
			flags = append(flags, strings.Contains(row["caveats"], "records_rejected: The consumer rejected 1 record"))
		}
		return flags
	}
	r.same("the flagged rows", flagged(months), "[false true false false]")
	r.same("a file without the flagged row", flagged(months+"&status=complete"), "[false false false true]")
	r.same("a file without rows", flagged(months+"&status=missing"), "[true]")
	r.same("header", r.get("consumption?format=csv&"+months).Header().Get(caveatsHeader), "records_rejected")

	r.acknowledgeAnswer("consumption?" + months)
	r.wantBill(november, "S1 E 30 complete; S2 E 30 complete")
	r.kafkaErr = errors.New("no broker")
	r.wantBill(november, "S1 E 30 doubtful lagging; S2 E 30 doubtful lagging; caveat lagging")
}

func TestARowCarriesTheCaveatOfAReadingOutsideItsRange(t *testing.T) {
	r := newBillingRig(t)
	r.configure(dailyTypes)
	r.report("S/E-1", "2026-11-01", oneDay, rising(100, 1, 25))
	r.report("S/E-1", "2026-12-10", oneDay, "139 140")
	r.reject("S", "E-1", "2026-12-04")
	b := r.bill(november)
	if text := b.String(); !strings.HasPrefix(text, "S E-1 30 kWh doubtful") || len(b.Caveats) != 1 || !strings.Contains(b.Caveats[0].Message, "2026-12-04") {
		t.Errorf("got %s, with %v", text, b.Caveats)
	}
}

func TestARowThatLostAReadingInItsSlotIsDoubtful(t *testing.T) {
	r := billingRigOn(newMeterRig(t, 4))
	r.report("S1/E", "2026-11-01", oneDay, "1 1")
	r.report("S1/E", "2026-11-02 06:00:00", 0, "1")
	b := r.bill("from=2026-11-01&to=2026-11-02&step=day&kind=interval")
	if len(b.Rows) != 2 || b.Rows[0].Status != "complete" || b.Rows[1].Status != "doubtful" || !strings.HasSuffix(b.String(), "caveat readings_displaced") {
		t.Errorf("got %s", b)
	}
}

// partWriter calls a function with each part of a reply, and keeps none.
type partWriter struct {
	http.ResponseWriter
	onPart func([]byte)
}

func (w partWriter) Write(part []byte) (int, error) {
	w.onPart(part)
	return len(part), nil
}

func (w partWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func TestAFileIsStreamedInBoundedMemory(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // each core works on a batch of its own
	r := newBillingRig(t)
	r.registers(200, 2)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	before, growth, parts, lines, size := heap(), int64(0), 0, 0, 0
	r.handler.ServeHTTP(partWriter{httptest.NewRecorder(), func(part []byte) {
		if parts++; parts%100 == 1 {
			growth = max(growth, heap()-before)
		}
		lines, size = lines+strings.Count(string(part), "\n"), size+len(part)
	}}, httptest.NewRequest(http.MethodGet, "http://127.0.0.1/v1/consumption?format=csv&kind=register&step=15m&from=2025-11-01&to=2025-11-30", nil))
	if lines != 1+200*30*96 || growth > int64(size)/4 {
		t.Errorf("%d lines of %d bytes in all made the heap grow by %d bytes", lines, size, growth)
	}
}

func TestABillThatFailsHalfwayCannotPassForTheWhole(t *testing.T) {
	r := newBillingRig(t)
	r.registers(30, 2)
	// Kafka stops answering once the file has begun, and the check after a long read notices.
	now := r.now()
	r.now = func() time.Time { return now }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		r.handler.ServeHTTP(partWriter{w, func(part []byte) {
			now, r.kafkaErr = now.Add(time.Second), errors.New("no broker")
			_, _ = w.Write(part)
		}}, request)
	}))
	defer server.Close()
	reply, err := server.Client().Get(server.URL + "/v1/consumption?format=csv&kind=register&step=hour&from=2025-11-14&to=2025-11-17")
	r.check(err)
	defer func() { _ = reply.Body.Close() }()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK || !errors.Is(err, io.ErrUnexpectedEOF) || !strings.HasSuffix(string(body), "\n"+cutShort) {
		t.Errorf("status %d, and the read ended with %v after %q", reply.StatusCode, err, body[max(len(body)-100, 0):])
	}
	if _, err := csv.NewReader(strings.NewReader(string(body))).ReadAll(); err == nil {
		t.Error("what arrived is a sound file")
	}

	r.redis.Stop()
	r.expect("consumption?format=csv&"+november, 503, `"code":"unavailable"`)
}
