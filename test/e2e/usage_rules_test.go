package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/testenv"
	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

func TestVerdictsReturnAfterABadDeployAndItsKeysArePurged(t *testing.T) {
	t.Parallel()
	junk := 300
	if os.Getenv("TALLYMETER_TEST_LONG") != "" {
		junk = 50_000
	}
	catalog := filepath.Join(t.TempDir(), "shop.properties")
	noError(t, os.WriteFile(catalog, []byte("live=1\ndead=1\nfailover.host=h\n"), 0o600))
	s := apptest.New(t, "usage.catalogs.config.files="+catalog, "usage.catalogs.config.group={file}")
	use := func(key string, ago int) string {
		return fmt.Sprintf(`{"key":%q,"time":%q,"service":"shop","env":"prod"}`, key, daysAgo(ago).Format(time.DateOnly))
	}
	for ago := range 8 {
		s.Send(s.Usage, 0, use("live", ago))
	}
	c := s.Start()
	c.CatchUp()
	// stored is how many members Redis has in sorted sets and hashes, which is where keys take room.
	stored := func() (members int64) {
		ctx, client := t.Context(), s.Redis.Client()
		for _, key := range client.Keys(ctx, "*").Val() {
			members += client.ZCard(ctx, key).Val() + client.HLen(ctx, key).Val()
		}
		return members
	}
	before := stored()

	var records []string
	for i := range junk {
		records = append(records, use(fmt.Sprint("request-", i), 0))
	}
	s.Send(s.Usage, 0, records...)
	c.CatchUp()
	const report = "/v1/usage/config/report?days=7&sort=key"
	c.Expect(report+"&state=unknown", "[keys.#.key,caveats.#.code]", `[["dead","failover.host"],["many_unlisted"]]`)
	c.Stop()

	s.Set("usage.rules.config.ignore=request-*", "usage.rules.config.keep.failover.*=for emergencies")
	c = s.Start()
	c.CatchUp()
	expectVerdicts := func() {
		c.Expect(report+"&strict=true", "[keys.#.state,keys.1.reason,caveats]", `[["unused","kept","active"],"for emergencies",[]]`)
	}
	expectVerdicts()
	grown := stored() - before
	for _, want := range []int{junk, 0} {
		out, err := exec.Command(testenv.Build(t, "./cmd/consumer"), "--config", s.ConfigFile(), "--purge-ignored").CombinedOutput()
		if err != nil || !strings.Contains(string(out), fmt.Sprintf("config: removed %d ignored keys", want)) {
			t.Fatalf("the purge said: %s (%v)", out, err)
		}
	}
	left := stored() - before
	t.Logf("the bad deploy added %d members to Redis, and the purge left %d", grown, left)
	if grown < int64(junk) || left > grown/10 {
		t.Error("the purge did not free the room")
	}
	expectVerdicts()
	c.Expect("/v1/usage/config/totals?days=7", "[total,active,caveats]", "[7,1,[]]")
}
