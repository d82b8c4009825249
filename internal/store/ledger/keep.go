package ledger

import (
	"context"
	"errors"
)

// KeepsAll reports whether the app keeps all readings. An upgrade can make it do so while a
// program has the earlier layout, and nothing makes it stop.
func (l *Ledger) KeepsAll(ctx context.Context) (bool, error) {
	if l.layout.KeepAll {
		return true, nil
	}
	stored, err := storedSettings(ctx, l.client, l.layout.App)
	if errors.Is(err, ErrNoApp) {
		return false, nil
	}
	if err != nil {
		return false, err
	}
	s, err := parseSettings(l.layout.App, stored)
	return s.KeepAll, err
}
