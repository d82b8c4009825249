package ledger

import "context"

// acknowledgedKey is a set of the IDs of the caveats that the operator has ended. If Redis
// loses the set, those caveats come back, which is safe.
func (l *Ledger) acknowledgedKey() string { return l.layout.App + ":#acknowledged" }

// Acknowledge notes that the operator has ended the caveat with this ID.
func (l *Ledger) Acknowledge(ctx context.Context, id string) error {
	return l.client.SAdd(ctx, l.acknowledgedKey(), id).Err()
}

// Acknowledged returns the set of IDs that Acknowledge was given.
func (l *Ledger) Acknowledged(ctx context.Context) (map[string]bool, error) {
	ids, err := l.client.SMembers(ctx, l.acknowledgedKey()).Result()
	set := make(map[string]bool, len(ids))
	for _, id := range ids {
		set[id] = true
	}
	return set, err
}
