package ledger

import (
	"context"
	"fmt"
	"math"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// NoBucket is below the number of any bucket.
const NoBucket = math.MinInt64

func retentionKey(app string) string { return app + ":#retention-days" }

// SweptRetentionKey holds the number of days by which a sweep last set the
// expiries of a shard's readings. The first release keeps it too.
func SweptRetentionKey(l *format.Layout, shard int) string { return l.Prefix(shard) + "#retention" }

// Retention is how long an app keeps its data. It belongs to the app, and not to
// a program's configuration: only a consumer changes it, and every writer and
// reader follows it. 0 days keeps everything.
type Retention struct {
	UsageDays   int `redis:"usage"`
	ReadingDays int `redis:"readings"`
	// OnlyLatest says that the consumer's configuration sets readings.keep to latest.
	OnlyLatest bool `redis:"only-latest"`
	// Started is when the consumer that stored it started, in Unix milliseconds.
	// If none has, it is 0. UsageDays is then 0 too, and ReadingDays is what the
	// last sweep applied.
	Started int64 `redis:"started"`
	// The stored data has the right expiries once a sweep has run that began after the time
	// ApplyAfter. That sweep sets Applied to ApplyAfter.
	ApplyAfter int64 `redis:"apply-after"`
	Applied    int64 `redis:"applied"`
	// An earlier retention allowed the buckets before EarlierEdge to expire. EarlierCut is the
	// same kind of bucket number, but it advances only if the app may really have had such
	// buckets.
	EarlierEdge int64 `redis:"earlier-edge"`
	EarlierCut  int64 `redis:"earlier-cut"`
}

// Known reports whether a consumer has stored the retention.
func (r Retention) Known() bool { return r.Started != 0 }

// Pending reports whether some data may still have the expiry of an earlier retention.
func (r Retention) Pending() bool { return r.Applied != r.ApplyAfter }

// Retention returns the app's retention, in one round trip.
func (l *Ledger) Retention(ctx context.Context) (Retention, error) {
	p, key := l.client.Pipeline(), retentionKey(l.layout.App)
	fields, swept := p.HGetAll(ctx, key), p.Get(ctx, SweptRetentionKey(l.layout, 0))
	if err := Exec(ctx, p); err != nil {
		return Retention{}, err
	}
	r := Retention{EarlierEdge: NoBucket, EarlierCut: NoBucket}
	r.ReadingDays, _ = swept.Int() // without the key, no sweep has set an expiry
	if err := fields.Scan(&r); err != nil {
		return Retention{}, fmt.Errorf("the Redis key %q holds something that Tallymeter did not write: %w", key, err)
	}
	return r, nil
}

// SaveRetention replaces the app's retention.
func (l *Ledger) SaveRetention(ctx context.Context, r Retention) error {
	return l.client.HSet(ctx, retentionKey(l.layout.App), r).Err()
}

// MarkRetentionApplied records that a sweep has applied r to all data. If the
// retention has changed again meanwhile, it stays pending.
func (l *Ledger) MarkRetentionApplied(ctx context.Context, r Retention) error {
	return l.client.HSet(ctx, retentionKey(l.layout.App), "applied", r.ApplyAfter).Err()
}
