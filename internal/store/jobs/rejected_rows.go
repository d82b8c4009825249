package jobs

import (
	"context"
	"errors"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// rejectedKey holds the IDs of the rows that a job has flagged as rejected, separated by spaces.
func (l *Log) rejectedKey(job string) string { return l.layout.App + ":#backfill-rejected:" + job }

// RejectedRows returns the IDs that SetRejectedRows last stored.
func (l *Log) RejectedRows(ctx context.Context, job string) (ids []rowid.ID, err error) {
	text, err := l.client.Get(ctx, l.rejectedKey(job)).Result()
	if errors.Is(err, redis.Nil) {
		return nil, nil
	}
	for field := range strings.FieldsSeq(text) {
		if id, ok := rowid.Parse(field); ok {
			ids = append(ids, id)
		}
	}
	return ids, err
}

// SetRejectedRows replaces the IDs of the rows that a job has flagged as rejected.
func (l *Log) SetRejectedRows(ctx context.Context, job string, ids []rowid.ID) error {
	fields := make([]string, len(ids))
	for i, id := range ids {
		fields[i] = id.String()
	}
	return l.client.Set(ctx, l.rejectedKey(job), strings.Join(fields, " "), 0).Err()
}
