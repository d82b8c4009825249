package erases

import (
	"maps"
	"slices"
)

// Set is some erases. It never changes, so it is safe for concurrent use.
type Set struct {
	erases map[Erase]bool
	until  map[target]int64 // the latest time of each target
	parts  []Parts          // the combinations that occur
	latest int64
}

// Len returns the number of erases.
func (s *Set) Len() int { return len(s.erases) }

// With returns the set with more erases, or the set itself if it has them all.
func (s *Set) With(more ...Erase) *Set {
	if !slices.ContainsFunc(more, func(e Erase) bool { return !s.erases[e] }) {
		return s
	}
	larger := &Set{erases: map[Erase]bool{}, until: map[target]int64{}, parts: slices.Clone(s.parts), latest: s.latest}
	maps.Copy(larger.erases, s.erases)
	maps.Copy(larger.until, s.until)
	for _, e := range more {
		larger.erases[e], larger.latest = true, max(larger.latest, e.until)
		if until, known := larger.until[e.target]; !known || until < e.until {
			larger.until[e.target] = e.until
		}
		if !slices.Contains(larger.parts, e.target.parts) {
			larger.parts = append(larger.parts, e.target.parts)
		}
	}
	return larger
}

// Without returns the erases that another set lacks, in no order.
func (s *Set) Without(other *Set) (rest []Erase) {
	for e := range s.erases {
		if !other.erases[e] {
			rest = append(rest, e)
		}
	}
	return rest
}

// Until returns the time up to which a series is erased, if it is. series is as
// format.AppendName spells it.
func (s *Set) Until(series string) (until int64, erased bool) {
	for _, parts := range s.parts {
		if at, found := s.until[targetOf(parts, series)]; found && (!erased || at > until) {
			until, erased = at, true
		}
	}
	return until, erased
}

// Covers reports whether a series' reading of some time is erased.
func (s *Set) Covers(series string, ms int64) bool {
	until, erased := s.Until(series)
	return erased && ms <= until
}
