package app

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/query/report"
	"github.com/tallymeter/tallymeter/internal/store"
)

// PurgeIgnored removes what Redis holds of the keys that the usage rules ignore, and writes a line
// for each category. Where there are too many services, it also removes the retired ones.
func (c Consumer) PurgeIgnored(ctx context.Context, out io.Writer) error {
	rules := maps.Clone(c.Config.Usage.Rules)
	maps.DeleteFunc(rules, func(_ string, r report.Rules) bool { return len(r.Ignore)+len(r.Retired) == 0 })
	if len(rules) == 0 {
		return setting.Errorf("usage.rules", "no category has a pattern under ignore or retired, so there is nothing to purge")
	}
	s, err := NewStore(c.Config)
	if err != nil {
		return err
	}
	defer func() { _ = s.Close() }() // every write has had its reply
	if err := s.Ledger.CheckSettings(ctx); err != nil {
		return err
	}
	for _, category := range slices.Sorted(maps.Keys(rules)) {
		keys, services, err := purgeCategory(ctx, s, category, rules[category])
		if err != nil {
			return fmt.Errorf("purging the category %s, which is safe to try again: %w", category, err)
		}
		if _, err := fmt.Fprintf(out, "%s: removed %d ignored keys and %d retired services\n", category, keys, services); err != nil {
			return err
		}
	}
	return nil
}

func purgeCategory(ctx context.Context, s *store.Store, category string, rules report.Rules) (keys, services int, err error) {
	if len(rules.Ignore) > 0 {
		if keys, err = s.PurgeKeys(ctx, category, rules.Ignores); err != nil {
			return keys, 0, err
		}
	}
	// A retired service still tells who once read a key, so it stays unless its room is needed.
	stored, err := s.Usage.Services(ctx, category)
	if err == nil && stored.Overflow != nil {
		services, err = s.PurgeServices(ctx, category, rules.Retires)
	}
	return keys, services, err
}
