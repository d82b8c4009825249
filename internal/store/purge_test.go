package store_test

import (
	"testing"

	"github.com/tallymeter/tallymeter/internal/store/usage"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestKeysThatAPurgeEmptiesDoNotLookLost(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.RedisCluster(t, 1, 0).Client())
	r.write(everyKind()...)
	for _, category := range []string{"config", "host"} {
		if n, err := r.PurgeKeys(t.Context(), category, func(string) bool { return true }); n != 5 || err != nil {
			t.Fatalf("purged %d keys of %s: %v", n, category, err)
		}
	}
	if n, err := r.PurgeServices(t.Context(), "config", func(usage.Origin) bool { return true }); n != 1 || err != nil {
		t.Fatalf("purged %d services: %v", n, err)
	}
	r.must(r.audit())
	r.write(everyKind()...)
	if damages, err := r.Ledger.Damages(t.Context()); len(damages) > 0 || err != nil {
		t.Errorf("got %v, %v", damages, err)
	}
}
