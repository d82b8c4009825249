package api

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"
)

func TestRepliesSpellTimesAsTheStandardLibraryDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 15))
	steps := []time.Duration{0, time.Second, -time.Second, 15 * time.Minute, time.Hour, 24 * time.Hour, -5 * time.Hour, 250 * time.Millisecond, 750 * time.Millisecond}
	for _, name := range []string{"UTC", "Europe/Amsterdam", "America/St_Johns", "America/Havana", "Australia/Lord_Howe", "Pacific/Apia"} {
		zone, err := time.LoadLocation(name)
		if err != nil {
			t.Fatal(err)
		}
		var reply replyText
		for range 300 {
			// Each walk begins just before a change of the clocks, if the zone has one.
			at := time.Date(1930+random.IntN(100), time.Month(1+random.IntN(12)), 1, 0, 0, 0, 0, zone)
			if _, change := at.ZoneBounds(); !change.IsZero() {
				at = change.Add(-2 * time.Hour)
			}
			for range 30 {
				at, reply.bytes = at.Add(steps[random.IntN(len(steps))]), reply.bytes[:0]
				if reply.addTime("", 0, at); string(reply.bytes) != at.Format(time.RFC3339Nano) {
					t.Fatalf("%v is spelled %s", at, reply.bytes)
				}
			}
		}
	}
}

func TestRepliesSpellStringsAsTheStandardLibraryDoes(t *testing.T) {
	texts := []string{"", "Zoë", "\u2028", "😀"}
	for c := range 256 {
		texts = append(texts, string([]byte{'a', byte(c), 'z'}))
	}
	for _, text := range texts {
		var reply replyText
		reply.addString("", text)
		if want, err := json.Marshal(text); err != nil || string(reply.bytes) != string(want) {
			t.Errorf("%q is spelled %s, want %s (%v)", text, reply.bytes, want, err)
		}
	}
}
