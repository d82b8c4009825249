package app

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// Upgrade raises the app to the latest storage format, and to keeping all readings if the
// configuration does. It writes what it did. It is safe to interrupt and to repeat.
func (c Consumer) Upgrade(ctx context.Context, out io.Writer) error {
	s, err := NewStore(c.Config)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }() // nothing is left to write

	if err := checkBeforeUpgrade(ctx, s); errors.Is(err, ledger.ErrNoApp) {
		return setting.Errorf("app", "is %q, but Redis at %s has no such app to upgrade; a new app needs no upgrade",
			c.Config.App, strings.Join(c.Config.Redis.Addrs, ", "))
	} else if err != nil {
		return unfinishedUpgrade(ctx, "the upgrade has not begun", err)
	}
	before, err := s.Ledger.Upgrade(ctx)
	if err != nil {
		return unfinishedUpgrade(ctx, "the upgrade may be unfinished, so run it again", err)
	}
	_, err = fmt.Fprintln(out, strings.Join(c.describeUpgrade(before), "\n"))
	return err
}

// unfinishedUpgrade makes a signal a failure too, so that a script does not take it for success.
func unfinishedUpgrade(ctx context.Context, state string, cause error) error {
	if ctx.Err() != nil {
		cause = errors.New("it was interrupted")
	}
	return fmt.Errorf("%s: %w", state, cause)
}

func checkBeforeUpgrade(ctx context.Context, s *store.Store) error {
	if err := s.CheckServers(ctx); err != nil {
		return err
	}
	if err := s.CheckAccess(ctx, true); err != nil {
		return err
	}
	if _, err := s.Ledger.CheckUpgrade(ctx); err != nil {
		return err
	}
	// The upgrade gives every shard a ledger, which would hide that a cluster has lost one.
	state, err := s.Audit(ctx, ledger.ClusterState{})
	if err == nil {
		_, err = s.Audit(ctx, state) // after a move of slots, the first call only reads the state
	}
	return err
}

func (c Consumer) describeUpgrade(before ledger.Survey) (lines []string) {
	app, keepsAll := c.Config.App, c.Config.Readings.KeepsAll()
	switch {
	case before.Format < format.Version:
		lines = append(lines, fmt.Sprintf("App %q is upgraded from format %d to format %d.", app, before.Format, format.Version),
			"Its consumers now seal the stored readings in the background. /v1/status says sealed when they have finished.")
	case before.Unfinished():
		lines = append(lines, fmt.Sprintf("The upgrade of app %q to format %d was unfinished, and is now complete.", app, format.Version))
	case before.KeepAll == keepsAll:
		lines = append(lines, fmt.Sprintf("App %q is in format %d already.", app, format.Version))
	}
	if before.KeepAll != keepsAll {
		lines = append(lines, fmt.Sprintf("App %q keeps all readings from now on. Restart its programs with readings.keep: all.", app))
	}
	if c.Config.Redis.Format == 1 {
		lines = append(lines, "Remove redis.format from the configuration. If Redis lost the app, that setting would create it again in format 1.")
	}
	return lines
}
