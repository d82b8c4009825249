package report

import (
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Rules are what the operator knows about one category and the records cannot show. They are
// applied when a report is made, so they can change at any time.
type Rules struct {
	// Keep gives, for patterns of keys, the reason why they must stay. Such a key is kept where
	// it would be unused or unknown.
	Keep map[string]string `key:"keep"`
	// Retired has patterns of the groups and services that are shut down, so that their silence
	// is no doubt. The form service@env names a service in one environment.
	Retired []string `key:"retired"`
	// Ignore has patterns of keys that the report leaves out, and that bear on no verdict.
	Ignore []string `key:"ignore"`
}

// Validate returns a *setting.Error for the first wrong key of the category's rules.
func (r Rules) Validate(category string) error {
	for _, pattern := range slices.Sorted(maps.Keys(r.Keep)) {
		if strings.TrimSpace(r.Keep[pattern]) == "" {
			return setting.Errorf(ruleKey(category, "keep"), "the pattern %q needs a reason, such as \"read only during a failover\"", pattern)
		}
	}
	for _, pattern := range r.Ignore {
		if strings.Trim(pattern, "*") == "" {
			return setting.Errorf(ruleKey(category, "ignore"), "the pattern %q needs some text besides *, so that it cannot hide every key", pattern)
		}
	}
	return nil
}

func ruleKey(category, rule string) string { return "usage.rules." + category + "." + rule }

// Ignores reports whether a key is ignored.
func (r Rules) Ignores(key string) bool { return matchesAny(r.Ignore, key) }

// Retires reports whether a service is shut down in an environment.
func (r Rules) Retires(o usage.Origin) bool {
	return matchesAny(r.Retired, o.Service) || matchesAny(r.Retired, o.Service+"@"+o.Env)
}

// keepPatterns returns the patterns of Keep, longest first, since the longest that matches gives
// the reason.
func (r Rules) keepPatterns() []string {
	patterns := slices.Sorted(maps.Keys(r.Keep))
	slices.SortStableFunc(patterns, func(a, b string) int { return len(b) - len(a) })
	return patterns
}

func matchesAny(patterns []string, text string) bool { return firstMatch(patterns, text) >= 0 }

// firstMatch returns the index of the first pattern that matches, or -1.
func firstMatch(patterns []string, text string) int {
	return slices.IndexFunc(patterns, func(pattern string) bool { return setting.Matches(pattern, text) })
}
