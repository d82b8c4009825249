package counters

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/ledger"
)

// namedDays is the longest range whose fields are asked for by name. For a
// longer one, the whole hash is less to read.
const namedDays = 128

// head is what a shard's days hash says of one day.
type head struct {
	day   calendar.Day
	total Count
	token string // "" if the day has no use or hold
}

func headFields(from, to calendar.Day) []string {
	var fields []string
	for day := from; day <= to; day++ {
		low, high, token := dayFields(day)
		fields = append(fields, low, high, token)
	}
	return fields
}

// parseHead takes the values of a day's three fields.
func parseHead(day calendar.Day, values []any) (head, error) {
	var parts [2]uint64
	for i := range parts {
		if text, _ := values[i].(string); text != "" {
			var err error
			if parts[i], err = strconv.ParseUint(text, 10, 64); err != nil {
				return head{}, fmt.Errorf("the total of %s in Redis is not one that Tallymeter wrote: %w", day, err)
			}
		}
	}
	high, low := bits.Mul64(parts[1], totalBase)
	token, _ := values[2].(string)
	return head{day, Count{high, low}.Add(CountOf(parts[0])), token}, nil
}

// heads returns, for each of the shards, the days of a range that have a use or a hold.
func (r *Reader) heads(ctx context.Context, category string, shards []int, from, to calendar.Day) ([][]head, error) {
	if from > to {
		return make([][]head, len(shards)), nil
	}
	if int64(to)-int64(from) >= namedDays {
		return r.headsOfLongRange(ctx, category, shards, from, to)
	}
	p, fields := r.client.Pipeline(), headFields(from, to)
	replies := make([]*redis.SliceCmd, len(shards))
	for i, shard := range shards {
		replies[i] = p.HMGet(ctx, keysOf(r.layout, shard).days(category), fields...)
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	heads := make([][]head, len(shards))
	for i, reply := range replies {
		for day := from; day <= to; day++ {
			h, err := parseHead(day, reply.Val()[3*(day-from):])
			if err != nil {
				return nil, err
			}
			if h.token != "" {
				heads[i] = append(heads[i], h)
			}
		}
	}
	return heads, nil
}

func (r *Reader) headsOfLongRange(ctx context.Context, category string, shards []int, from, to calendar.Day) ([][]head, error) {
	var heads [][]head
	for some := range slices.Chunk(shards, pipelineSets) {
		p := r.client.Pipeline()
		replies := make([]*redis.MapStringStringCmd, len(some))
		for i, shard := range some {
			replies[i] = p.HGetAll(ctx, keysOf(r.layout, shard).days(category))
		}
		if err := ledger.Exec(ctx, p); err != nil {
			return nil, err
		}
		for _, reply := range replies {
			var found []head
			hash := reply.Val()
			for field := range hash {
				n, err := strconv.ParseInt(field, 10, 32)
				if day := calendar.Day(n); err == nil && from <= day && day <= to {
					low, high, token := dayFields(day)
					h, err := parseHead(day, []any{hash[low], hash[high], hash[token]})
					if err != nil {
						return nil, err
					}
					found = append(found, h)
				}
			}
			heads = append(heads, found)
		}
	}
	return heads, nil
}

// DayTotals returns the uses of all keys on each day of a range that has a use
// or a hold. Totals never expire.
func (r *Reader) DayTotals(ctx context.Context, category string, from, to calendar.Day) (map[calendar.Day]Count, error) {
	heads, err := r.heads(ctx, category, r.shardsOf(Filter{}), from, to)
	totals := map[calendar.Day]Count{}
	for _, shard := range heads {
		for _, h := range shard {
			totals[h.day] = totals[h.day].Add(h.total)
		}
	}
	return totals, err
}
