package usage

import (
	"context"
	"fmt"
	"math/bits"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/ledger"
)

// maxDaysByName is the longest range whose fields are asked for by name. For a
// longer one, the whole hash is less to read.
const maxDaysByName = 128

// daySummary is what a shard's days hash says of one day.
type daySummary struct {
	day   calendar.Day
	total Count
	token string // "" if the day has no use or hold
}

func summaryFields(from, to calendar.Day) []string {
	var fields []string
	for day := from; day <= to; day++ {
		low, high, token := dayFields(day)
		fields = append(fields, low, high, token)
	}
	return fields
}

// parseSummary takes the values of a day's three fields.
func parseSummary(day calendar.Day, values []any) (daySummary, error) {
	var parts [2]uint64
	for i := range parts {
		if text, _ := values[i].(string); text != "" {
			var err error
			if parts[i], err = strconv.ParseUint(text, 10, 64); err != nil {
				return daySummary{}, fmt.Errorf("the total of %s in Redis is not one that Tallymeter wrote: %w", day, err)
			}
		}
	}
	high, low := bits.Mul64(parts[1], totalBase)
	token, _ := values[2].(string)
	return daySummary{day, Count{high, low}.Add(CountOf(parts[0])), token}, nil
}

// summaries returns, for each of the shards, the days of a range that have a use or a hold.
func (r *Reader) summaries(ctx context.Context, category string, shards []int, from, to calendar.Day) ([][]daySummary, error) {
	if from > to {
		return make([][]daySummary, len(shards)), nil
	}
	if int64(to)-int64(from) >= maxDaysByName {
		return r.summariesOfLongRange(ctx, category, shards, from, to)
	}
	p, fields := r.client.Pipeline(), summaryFields(from, to)
	replies := make([]*redis.SliceCmd, len(shards))
	for i, shard := range shards {
		replies[i] = p.HMGet(ctx, keysOf(r.layout, shard).days(category), fields...)
	}
	if err := ledger.Exec(ctx, p); err != nil {
		return nil, err
	}
	summaries := make([][]daySummary, len(shards))
	for i, reply := range replies {
		for day := from; day <= to; day++ {
			h, err := parseSummary(day, reply.Val()[3*(day-from):])
			if err != nil {
				return nil, err
			}
			if h.token != "" {
				summaries[i] = append(summaries[i], h)
			}
		}
	}
	return summaries, nil
}

func (r *Reader) summariesOfLongRange(ctx context.Context, category string, shards []int, from, to calendar.Day) ([][]daySummary, error) {
	var summaries [][]daySummary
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
			var found []daySummary
			hash := reply.Val()
			for field := range hash {
				n, err := strconv.ParseInt(field, 10, 32)
				if day := calendar.Day(n); err == nil && from <= day && day <= to {
					low, high, token := dayFields(day)
					h, err := parseSummary(day, []any{hash[low], hash[high], hash[token]})
					if err != nil {
						return nil, err
					}
					found = append(found, h)
				}
			}
			summaries = append(summaries, found)
		}
	}
	return summaries, nil
}

// DayTotals returns the uses of all keys on each day of a range that has a use
// or a hold. Totals never expire.
func (r *Reader) DayTotals(ctx context.Context, category string, from, to calendar.Day) (map[calendar.Day]Count, error) {
	summaries, err := r.summaries(ctx, category, r.shardsOf(Filter{}), from, to)
	totals := map[calendar.Day]Count{}
	for _, shard := range summaries {
		for _, h := range shard {
			totals[h.day] = totals[h.day].Add(h.total)
		}
	}
	return totals, err
}
