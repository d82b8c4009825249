package query_test

import (
	"strings"
	"testing"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestTheKeysOfADayAreRefusedIfItsCountHasFallenSinceItWasAddedUp(t *testing.T) {
	slot, err := calendar.ParseSlot("1d")
	if err != nil {
		t.Fatal(err)
	}
	layout, err := format.NewLayout(testenv.Name(t), format.Settings{Timezone: "UTC", Shards: 2, Slot: slot, BucketSlots: 128})
	if err != nil {
		t.Fatal(err)
	}
	s := query.New(query.Options{Store: store.New(testenv.Redis(t).Client(), layout, store.Retention{})})
	q := usage.Query{Category: "config", Today: s.Today()}
	if _, err := s.KeysOfDay(t.Context(), q, q.Today, usage.CountOf(0), 0); err != nil {
		t.Errorf("with the same count: %v", err)
	}
	if _, err := s.KeysOfDay(t.Context(), q, q.Today, usage.CountOf(1), 0); err == nil || !strings.Contains(err.Error(), "went missing") {
		t.Errorf("with a lower count: %v", err)
	}
}
