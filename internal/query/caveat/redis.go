package caveat

import (
	"context"
	"fmt"
)

// redisFaults gives the signs that Redis has lost some keys and kept others. No
// replay mends that, and nothing says which answers the keys belonged to.
func (s *Source) redisFaults(ctx context.Context, _ Kind) ([]Cause, error) {
	evictions, servers, err := s.Store.Ledger.Evictions(ctx)
	if err != nil {
		return nil, err
	}
	var causes []Cause
	for _, e := range evictions {
		causes = append(causes, Cause{Code: RecordsLost, ID: NewID("evicted", e.Run, e.Keys), Message: fmt.Sprintf(
			"Redis has evicted %s, which may have held this app's data. "+
				"Set its maxmemory-policy to noeviction, and then replay into a new app.", plural(e.Keys, "key"))})
	}
	if !s.Store.Ledger.Clustered() {
		return causes, nil
	}
	damage, err := s.clusterDamage(ctx, servers.Masters())
	return append(causes, damage...), err
}

// clusterDamage gives the shards that lost keys while their slot was moving.
func (s *Source) clusterDamage(ctx context.Context, masters string) ([]Cause, error) {
	// An audit stores the state after its findings, so they are read in the other order.
	audited, err := s.Store.Ledger.Audited(ctx)
	if err != nil {
		return nil, err
	}
	damages, err := s.Store.Ledger.Damages(ctx)
	var causes []Cause
	for _, d := range damages {
		causes = append(causes, Cause{
			Code: RecordsLost, ID: NewID("damage", d.Shard, d.Incident),
			Message: fmt.Sprintf("Redis Cluster has lost some keys of shard %d and kept others, as when a master fails while a slot is moving. "+
				"The key %q shows it. Data may be missing or counted twice. To have the shard replayed, stop the consumers, "+
				"delete every key that begins with %s, start them again and run backfill.", d.Shard, d.Key, s.Store.Layout.Prefix(d.Shard)),
			remove: func(ctx context.Context) error { return s.Store.AcceptDamage(ctx, d.Shard) },
		})
	}
	if audited.Masters != "" && audited.Masters != masters {
		causes = append(causes, Cause{
			Code: Lagging, ID: NewID("unaudited", masters),
			Message: "The masters of Redis Cluster have changed, and no consumer has yet checked that every key is still there. " +
				"A running consumer does so as soon as no slot of this app is moving.",
		})
	}
	return causes, err
}
