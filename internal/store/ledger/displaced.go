package ledger

import (
	"context"

	"github.com/redis/go-redis/v9"
)

// markedField is the field of a shard's tallies that counts those of its displaced readings whose
// slots were marked. The first release marks none. The field exists from the first mark on, even
// if that was for an erase, which is not counted. Package readings writes it.
const markedField = "displaced-marked"

// Displaced returns how many readings the first release displaced, and whether any shard has
// ever marked a slot for a displaced record.
func (l *Ledger) Displaced(ctx context.Context) (unmarked int64, everMarked bool, err error) {
	replies, err := EachShard(ctx, l.client, l.layout, func(p redis.Pipeliner, shard int) *redis.SliceCmd {
		return p.HMGet(ctx, l.talliesKey(shard), displacedField, markedField)
	})
	if err != nil {
		return 0, false, err
	}
	for _, reply := range replies {
		counts := reply.Val()
		unmarked += sum(counts[:1]) - sum(counts[1:])
		everMarked = everMarked || counts[1] != nil
	}
	return unmarked, everMarked, nil
}
