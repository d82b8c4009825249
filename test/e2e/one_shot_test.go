package e2e

import (
	"io"
	"maps"
	"testing"

	"github.com/tallymeter/tallymeter/internal/app"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestOneShotCommandsLeaveTheRetentionAlone(t *testing.T) {
	t.Parallel()
	s := countTen(t, "readings.topics=")
	retention := func() map[string]string {
		return s.Redis.Client().HGetAll(t.Context(), s.Settings["app"]+":#retention-days").Val()
	}
	before := retention()
	moveTo(t, s, testenv.OtherKafka(t), 10)
	s.Set("usage.retention_days=2")

	command := app.Consumer{Config: s.Config()}
	noError(t, command.ContinueFrom(t.Context(), io.Discard, "end"))
	noError(t, command.Check(t.Context(), io.Discard))
	noError(t, command.ListCaveats(t.Context(), io.Discard))
	if after := retention(); len(before) == 0 || !maps.Equal(before, after) {
		t.Errorf("the retention went from %v to %v", before, after)
	}
}
