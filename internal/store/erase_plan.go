package store

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/change"
	"github.com/tallymeter/tallymeter/internal/store/erases"
	"github.com/tallymeter/tallymeter/internal/store/format"
	"github.com/tallymeter/tallymeter/internal/store/readings"
)

// maxErases is the most erases that one filter may take. Every writer holds them all in memory.
const maxErases = 100_000

// ErrTooManyErases says that a filter has too many names to be erased at once.
var ErrTooManyErases = fmt.Errorf("the filter stands for over %d names: erase them in parts", maxErases)

// ErasePlan is what it takes to erase the series of a filter up to a time.
type ErasePlan struct {
	Erases []erases.Erase
	// Series counts the series that match now, and Later those of them that will stay, because
	// they have a reading after that time.
	Series, Later int
}

// PlanErases takes a filter that has a condition. It writes nothing.
//
// An erase compares only the parts that the filter names, so it also covers series that Redis
// has not seen yet. A hash cannot stand for a prefix, so a filter with one takes an erase for
// each matching name that Redis holds.
func (s *Store) PlanErases(ctx context.Context, filter readings.Filter, until int64) (plan ErasePlan, err error) {
	var parts erases.Parts
	hasPrefix := false
	for by, c := range filter {
		if len(c.OneOf) > 0 || c.Prefix != "" {
			parts |= erases.Site << by
		}
		hasPrefix = hasPrefix || c.Prefix != ""
	}
	found := map[erases.Erase]bool{}
	add := func(name string) bool {
		if matches(filter, name) {
			found[erases.New(parts, name, until)] = true
		}
		return len(found) <= maxErases
	}
	var series []string
	err = s.Readings.Find(ctx, filter, readings.BySite, "", func(name string) bool {
		series = append(series, name)
		return add(name)
	})
	if err == nil && hasPrefix {
		err = s.eachUnlistedName(ctx, func(name string) { add(name) })
	} else if err == nil {
		eachCombination(filter, add)
	}
	if err != nil {
		return plan, err
	}
	if len(found) > maxErases {
		return plan, ErrTooManyErases
	}
	plan = ErasePlan{Erases: slices.Collect(maps.Keys(found)), Series: len(series)}
	plan.Later, err = s.countWithLater(ctx, series, until)
	return plan, err
}

// countWithLater counts the series that have a reading after a time, as those of a meter whose
// clock is ahead do.
func (s *Store) countWithLater(ctx context.Context, series []string, until int64) (count int, err error) {
	const together, century = 200, 100 * 365 * 24 * time.Hour
	for some := range slices.Chunk(series, together) {
		scans := make([]*readings.Scan, len(some))
		for i, name := range some {
			scans[i] = s.Readings.Forward(name, math.MinInt64/4, math.MaxInt64/4).Within(until+1, until+century.Milliseconds())
		}
		if err := s.Readings.Fetch(ctx, 1, scans...); err != nil {
			return 0, err
		}
		for _, scan := range scans {
			err := scan.Finish(ctx, func(*readings.Reading) bool {
				count++
				return false
			})
			if err != nil && !errors.Is(err, format.ErrDamaged) { // damage must not prevent an erase
				return 0, err
			}
		}
	}
	return count, nil
}

func matches(filter readings.Filter, name string) bool {
	site, meter, address := format.SplitName(name)
	for by, value := range [...]string{site, meter, address} {
		if c := filter[by]; len(c.OneOf) > 0 && !slices.Contains(c.OneOf, value) || !strings.HasPrefix(value, c.Prefix) {
			return false
		}
	}
	return true
}

// eachCombination yields the names that a filter spells out, with the other parts empty.
func eachCombination(filter readings.Filter, yield func(name string) bool) {
	for by, c := range filter {
		if len(c.OneOf) == 0 {
			filter[by].OneOf = []string{""}
		}
	}
	for _, site := range filter[readings.BySite].OneOf {
		for _, meter := range filter[readings.ByMeter].OneOf {
			for _, address := range filter[readings.ByAddress].OneOf {
				if !yield(string(format.AppendName(nil, site, meter, address))) {
					return
				}
			}
		}
	}
}

// eachUnlistedName visits the names that Redis holds, but that no search finds.
func (s *Store) eachUnlistedName(ctx context.Context, visit func(name string)) error {
	omissions, err := s.Ledger.Omissions(ctx)
	if err != nil {
		return err
	}
	rejects, err := s.Ledger.AllRejects(ctx)
	if err != nil {
		return err
	}
	var scopes []change.Scope
	for _, o := range omissions {
		scopes = append(scopes, o.Scope)
	}
	for _, r := range rejects {
		scopes = append(scopes, r.About...)
	}
	for _, scope := range scopes {
		visit(string(format.AppendName(nil, scope.Site, scope.Meter, scope.Address)))
	}
	return s.Readings.EachErasedOnly(ctx, visit)
}
