package producer

import (
	"fmt"
	"maps"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/schema"
)

var began = time.Date(2026, 3, 8, 10, 0, 30, 0, time.UTC)

func wantSums(t *testing.T, b *buffer, want map[string]uint64, wantDropped uint64) {
	t.Helper()
	got := map[string]uint64{}
	for _, event := range b.take() {
		value, err := schema.Marshal(event)
		if err != nil || len(value) >= 1_000_000 || len(event.Counts) > 10_000 || len(event.Gauges) > 0 {
			t.Fatalf("a record has %d bytes, %d keys and gauges %v: %v", len(value), len(event.Counts), event.Gauges, err)
		}
		for key, n := range event.Counts {
			if got[key] += n; n > 1e12 {
				t.Errorf("%s has the count %d", key, n)
			}
		}
	}
	if !maps.Equal(got, want) {
		t.Errorf("sums = %.200s, want %.200s", fmt.Sprint(got), fmt.Sprint(want))
	}
	if dropped, cause := b.drops(); dropped != wantDropped {
		t.Errorf("dropped = %d (%v), want %d", dropped, cause, wantDropped)
	}
}

func TestUsesAreSummedByCategoryKeyAndMinute(t *testing.T) {
	now := began
	b := newBuffer(1<<20, func() time.Time { return now })
	b.count("", "a", 1)
	b.count("config", "a", 2)
	b.count("接口", "a", 5)
	b.gauge("SYS", "mem", 1)
	now = now.Add(30250 * time.Millisecond)
	b.count("config", "a", 7)
	b.gauge("SYS", "mem", 2)

	got := map[string]int{}
	for _, e := range b.take() {
		got[fmt.Sprintln(e.Category, e.Time.AsTime().Format("15:04:05.999"), e.Counts, e.Gauges)]++
	}
	want := map[string]int{
		"config 10:00:00 map[a:3] map[]\n":   1,
		"接口 10:00:00 map[a:5] map[]\n":       1,
		"config 10:01:00 map[a:7] map[]\n":   1,
		"SYS 10:01:00.25 map[] map[mem:2]\n": 1,
	}
	if !maps.Equal(got, want) {
		t.Errorf("events = %v, want %v", got, want)
	}
}

func TestABadUseIsDroppedAlone(t *testing.T) {
	b := newBuffer(1<<20, time.Now)
	for _, key := range []string{"", "\xff", strings.Repeat("字", 342)} {
		b.count("c", key, 10)
	}
	for _, category := range []string{"a:b", "a b", "½", strings.Repeat("x", 65)} {
		b.count(category, "k", 1)
	}
	b.count("c", "k", -1)
	b.count("c", "k", 1e12+1)
	b.gauge("c", "k", math.NaN())
	b.hold("c", "")
	b.release("c", "")
	b.release("c", "never held")
	b.count("c", "good", 1)
	wantSums(t, b, map[string]uint64{"good": 1}, 38)
}

func TestRecordsStayWithinTheLimits(t *testing.T) {
	b := newBuffer(16<<20, func() time.Time { return began })
	want := map[string]uint64{"huge": 3e12}
	for i := range 27_000 {
		category, key := "short", fmt.Sprint(i)
		if i >= 25_000 {
			category, key = "long", fmt.Sprintf("%01024d", i)
		}
		b.count(category, key, 1e12)
		want[key] = 1e12
	}
	for range 3 {
		b.count("c", "huge", 1e12)
	}
	wantSums(t, b, want, 0)
}

func TestAFullBufferDropsNewKeysButNoHold(t *testing.T) {
	b := newBuffer(2*130, func() time.Time { return began })
	b.take()
	for _, key := range []string{"a", "b", "c", "a"} {
		b.count("c", key, 5)
	}
	b.hold("c", "h")
	wantSums(t, b, map[string]uint64{"a": 10, "b": 5, "h": 0}, 5)
}

func TestAKeyHeldFor60DaysIsReportedOnEach(t *testing.T) {
	now := began
	b := newBuffer(1<<20, func() time.Time { return now })
	b.hold("config", "k")
	b.hold("config", "k")
	b.release("config", "k")
	var events []*schema.UsageEvent
	for ; now.Before(began.AddDate(0, 0, 60)); now = now.Add(20 * time.Minute) {
		events = append(events, b.take()...)
	}
	b.release("config", "k")
	now = now.AddDate(0, 0, 2)
	events = append(events, b.take()...)

	if len(events) > 60*24+2 {
		t.Errorf("%d reports, want one an hour", len(events))
	}
	for _, minutes := range []int{-12 * 60, 0, 5*60 + 45, 14 * 60} {
		zone := time.FixedZone("", minutes*60)
		got, want := map[string]bool{}, map[string]bool{}
		for _, e := range events {
			got[e.Time.AsTime().In(zone).Format(time.DateOnly)] = maps.Equal(e.Counts, map[string]uint64{"k": 0})
		}
		for day := range 61 {
			want[began.AddDate(0, 0, day).In(zone).Format(time.DateOnly)] = true
		}
		if !maps.Equal(got, want) {
			t.Errorf("%d minutes from UTC: reported on %v", minutes, got)
		}
	}
}

func BenchmarkCount(b *testing.B) {
	buffer := newBuffer(16<<20, time.Now)
	b.ReportAllocs()
	for b.Loop() {
		buffer.count("config", "checkout.timeout", 1)
	}
}
