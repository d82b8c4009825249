package usage

import (
	"context"
	"slices"
)

// TotalsIn is Totals with no limit on the keys, for the uses in some envs and those with no env.
//
// Only a named env has counts of its own. The uses with no env are what those leave of a key's
// whole count, which takes in the uses that the first release has stored.
func (r *Reader) TotalsIn(ctx context.Context, q Query, envs []string) (Totals, error) {
	// The whole counts are read first. A flush in between can then only lessen what is left of
	// them, so no use in another env can pass for one with no env.
	whole, err := r.Totals(ctx, q, 0)
	if err != nil {
		return Totals{}, err
	}
	replies, err := r.serviceHashes(ctx, q.Category)
	if err != nil {
		return Totals{}, err
	}
	var stored []string
	for _, reply := range replies {
		stored = append(stored, envsIn(reply.Val())...)
	}
	slices.Sort(stored)

	type counts struct{ withoutEnv, chosen Count }
	byKey := make(map[string]counts, len(whole.Keys))
	for _, k := range whole.Keys {
		byKey[k.Key] = counts{withoutEnv: k.Count}
	}
	for _, env := range slices.Compact(stored) {
		part := q
		part.Category, part.From = inEnv(q.Category, env), whole.From
		totals, err := r.Totals(ctx, part, 0)
		if err != nil {
			return Totals{}, err
		}
		if totals.From > whole.From { // Some of the env's counts have expired earlier.
			q.From = totals.From
			return r.TotalsIn(ctx, q, envs)
		}
		chosen := slices.Contains(envs, env)
		for _, k := range totals.Keys {
			c := byKey[k.Key]
			if c.withoutEnv = c.withoutEnv.less(k.Count); chosen {
				c.chosen = c.chosen.Add(k.Count)
			}
			byKey[k.Key] = c
		}
	}
	totals := Totals{From: whole.From}
	for key, c := range byKey {
		if sum := c.withoutEnv.Add(c.chosen); !sum.IsZero() {
			totals.Total, totals.Keys = totals.Total.Add(sum), append(totals.Keys, KeyCount{key, sum})
		}
	}
	totals.Active = len(totals.Keys)
	slices.SortFunc(totals.Keys, byUse)
	return totals, nil
}
