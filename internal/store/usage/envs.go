package usage

import (
	"context"
	"slices"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// CountsIn is Counts for the uses in some envs and those with no env. A count may be 0.
//
// Only a named env has counts of its own. The uses with no env are what those leave of a key's
// whole count, which takes in the uses that the first release has stored.
func (r *Reader) CountsIn(ctx context.Context, q Query, envs []string) (counts ByKey[Count], from calendar.Day, err error) {
	// The whole counts are read first. A flush in between can then only lessen what is left of
	// them, so no use in another env can pass for one with no env.
	if counts, from, err = r.Counts(ctx, q); err != nil {
		return counts, from, err
	}
	replies, err := r.serviceHashes(ctx, q.Category)
	if err != nil {
		return counts, from, err
	}
	var stored []string
	for _, reply := range replies {
		stored = append(stored, envsIn(reply.Val())...)
	}
	slices.Sort(stored)

	var chosen []ByKey[Count]
	for _, env := range slices.Compact(stored) {
		part := q
		part.Category, part.From = inEnv(q.Category, env), from
		inEnv, envFrom, err := r.Counts(ctx, part)
		if err != nil {
			return counts, from, err
		}
		if envFrom > from { // Some of the env's counts have expired earlier.
			q.From = envFrom
			return r.CountsIn(ctx, q, envs)
		}
		for key, count := range inEnv.All() {
			left, _ := counts.Get(key)
			counts.Set(key, left.less(count))
		}
		if slices.Contains(envs, env) {
			chosen = append(chosen, inEnv)
		}
	}
	for _, inEnv := range chosen {
		for key, count := range inEnv.All() {
			sum, _ := counts.Get(key)
			counts.Set(key, sum.Add(count))
		}
	}
	return counts, from, nil
}
