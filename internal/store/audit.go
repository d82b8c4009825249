package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/store/ledger"
	"github.com/tallymeter/tallymeter/internal/store/readings"
	"github.com/tallymeter/tallymeter/internal/store/usage"
)

// Audit looks for lost keys in every shard of a cluster, and notes any damage in the ledgers.
// It does so only if there has been a failover or a move of slots since the last audit.
//
// Pass as previous the state that the last call returned. While a resharding keeps changing
// the state, the audit is put off, unless a master has changed too.
func (s *Store) Audit(ctx context.Context, previous ledger.ClusterState) (ledger.ClusterState, error) {
	if !s.Ledger.Clustered() {
		return previous, nil
	}
	audited, err := s.Ledger.Audited(ctx)
	if err != nil {
		return previous, err
	}
	state, err := s.Ledger.ClusterState(ctx)
	if err != nil || state == audited || state.Masters == audited.Masters && state != previous {
		return state, err
	}
	// A move that begins later changes the state, and so brings another audit.
	if err := s.Ledger.CheckNotMoving(ctx); err != nil {
		return state, err
	}
	for shard := range s.Layout.Shards {
		damaged, err := s.auditShard(ctx, shard, false)
		if err == nil && damaged != "" {
			err = s.Ledger.NoteDamage(ctx, ledger.Damage{Shard: shard, Incident: rand.Text(), Key: damaged})
		}
		if err != nil {
			return state, fmt.Errorf("shard %d: %w", shard, err)
		}
	}
	return state, s.Ledger.SaveAudited(ctx, state)
}

// AcceptDamage removes a shard's note of damage. It first takes the lost keys out of the
// manifest and the indexes, so that the next audit does not report them again.
func (s *Store) AcceptDamage(ctx context.Context, shard int) error {
	if _, err := s.auditShard(ctx, shard, true); err != nil {
		return err
	}
	return s.Ledger.ForgetDamage(ctx, shard)
}

// auditShard returns a key that shows the shard to be damaged, or "".
func (s *Store) auditShard(ctx context.Context, shard int, forget bool) (string, error) {
	usageKeys, err := usage.PermanentKeys(ctx, s.client, s.Layout, shard)
	if err != nil {
		return "", err
	}
	readingKeys, err := readings.PinPermanentKeys(ctx, s.client, s.Layout, shard)
	if err != nil {
		return "", err
	}
	permanent, err := s.Ledger.AuditManifest(ctx, shard, slices.Concat(usageKeys, readingKeys), forget)
	if err != nil {
		return "", err
	}
	listed, err := s.auditReadings(ctx, shard, forget)
	return cmp.Or(permanent, listed), err
}

func (s *Store) auditReadings(ctx context.Context, shard int, forget bool) (string, error) {
	retention, err := s.Ledger.Retention(ctx)
	if err != nil {
		return "", err
	}
	markBefore, _, err := s.Ledger.ClearMark(ctx, shard)
	if err != nil {
		return "", err
	}
	lost, err := readings.Audit(ctx, s.client, s.Layout, shard, readings.KeptFrom(s.Layout, retention, time.Now()), forget)
	if err != nil || lost == "" || forget {
		return lost, err
	}
	mark, clearing, err := s.Ledger.ClearMark(ctx, shard)
	if err == nil && (clearing || mark != markBefore) {
		return "", errors.New("buckets that backfill --clear has deleted look lost until it has finished")
	}
	return lost, err
}
