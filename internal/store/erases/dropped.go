package erases

import (
	"context"
	"errors"

	"github.com/redis/go-redis/v9"
)

// lostKey is a string that holds the result of Lost.
func (r *Registry) lostKey() string { return r.layout.App + ":#erases-lost" }

// Lost returns how many erases may be in neither Kafka nor Redis.
func (r *Registry) Lost(ctx context.Context) (int64, error) {
	lost, err := r.client.Get(ctx, r.lostKey()).Int64()
	if errors.Is(err, redis.Nil) {
		return 0, nil
	}
	return lost, err
}

// NoteDropped takes how many records the erase topic has ever had, and how many of those Kafka
// has deleted. Call it once the others have been learned. None is lost while as many erases are
// known as were written.
func (r *Registry) NoteDropped(ctx context.Context, written, dropped int64) error {
	if dropped == 0 {
		return nil
	}
	known, err := r.Refresh(ctx)
	if err != nil {
		return err
	}
	lost := max(0, min(dropped, written-int64(known.Len())))
	if noted, err := r.Lost(ctx); err != nil || noted == lost {
		return err
	}
	return r.client.Set(ctx, r.lostKey(), lost, 0).Err()
}
