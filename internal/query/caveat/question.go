package caveat

import (
	"slices"
	"strings"
)

// Question is the part of the data on which one answer rests.
type Question struct {
	// Category is "" for a question about all categories, or about readings.
	Category                       string
	Keys, Sites, Meters, Addresses Names
	// From is included and To is not, in Unix milliseconds. An open end is
	// math.MinInt64 or math.MaxInt64.
	From, To int64
	// LastUses says that the answer also gives keys' last uses, which may lie before From.
	LastUses bool
	// KeptReadings says that the answer is only about what the retention has kept,
	// as the list of series and their latest readings are.
	KeptReadings bool
}

// Names selects keys, or one part of series' names. The zero value selects all.
type Names struct {
	OneOf  []string
	Prefix string
}

// mayHold reports whether a name is selected. The empty name stands for any.
func (n Names) mayHold(name string) bool {
	return name == "" || strings.HasPrefix(name, n.Prefix) && (len(n.OneOf) == 0 || slices.Contains(n.OneOf, name))
}

func (q Question) overlaps(s Scope) bool {
	return (s.Category == "" || q.Category == "" || s.Category == q.Category) &&
		q.Keys.mayHold(s.Key) && q.Sites.mayHold(s.Site) && q.Meters.mayHold(s.Meter) && q.Addresses.mayHold(s.Address) &&
		(s.From == 0 || s.From < q.To) && (s.Until == 0 || s.Until >= q.From)
}

// Touching returns the causes that may have changed the answer to a question.
func (causes Causes) Touching(q Question) Causes {
	var touching Causes
	for _, c := range causes {
		scope := c.Scope
		if q.LastUses && c.touchesLastUses {
			scope.Until = 0
		}
		if c.marks == nil && q.overlaps(scope) && (!q.KeptReadings || !c.isRetention) {
			touching = append(touching, c)
		}
	}
	return touching
}

// Without returns the causes that have arisen since an earlier look. A cause whose
// code and scope were known then is left out, even if its figures have changed.
func (causes Causes) Without(earlier Causes) Causes {
	type identity struct {
		code  string
		scope Scope
	}
	known := map[identity]bool{}
	for _, c := range earlier {
		known[identity{c.Code, c.Scope}] = true
	}
	return slices.DeleteFunc(slices.Clone(causes), func(c Cause) bool { return known[identity{c.Code, c.Scope}] })
}
