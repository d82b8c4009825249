package e2e

import (
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

const replayCaveats = `caveats.#(message%"*went back in time*")#.code`

func TestAnswersAreFlaggedUntilAReplayHasCaughtUp(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"a running consumer notices": false, "the group's offsets tell": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			// The wait keeps the replayed records out of Redis for long enough to ask.
			s := apptest.New(t, "batch.max_wait=3s")
			s.Send(s.Usage, 0, uses(100, 10)...)
			c := s.Start()
			awaitUsesPerKey(c, 10, 10)
			if restart {
				c.Stop()
			}
			s.Redis.Client().FlushAll(t.Context())
			if restart {
				c = s.Start()
			}
			c.Await(totals, "[total,"+replayCaveats+"]", `[0,["lagging"]]`)
			c.Expect("/v1/readings", replayCaveats, "[]")
			c.Await(totals, "[total,caveats]", "[100,[]]")
		})
	}
}

func TestARestartWithABacklogIsNoReplay(t *testing.T) {
	t.Parallel()
	s := apptest.New(t)
	s.Send(s.Usage, 0, uses(100, 10)...)
	c := s.Start()
	awaitUsesPerKey(c, 10, 10)
	c.Stop()

	s.Send(s.Usage, 0, `{"key":"k0","last":true}`)
	s.Set("batch.max_wait=1m")
	c = s.Start()
	c.AwaitLog("field=last")
	c.Expect(totals, "[total,caveats]", "[100,[]]")
}
