package usage

import (
	"context"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
)

// Gauge is the latest value of a key.
type Gauge struct {
	Key   string
	Value float64
	Time  int64 // Unix milliseconds
	// Damaged says that Redis has lost the value or the time, and kept the other.
	Damaged bool
}

// readGauges is a script so that no flush comes between a value and its time.
var readGauges = redis.NewScript(`
local reply = {}
for i, name in ipairs(ARGV) do
  reply[2 * i - 1] = redis.call('ZSCORE', KEYS[1], name) or ''
  reply[2 * i] = redis.call('HGET', KEYS[2], name) or ''
end
return reply`)

const gaugesPerCall = 1000

// Gauges returns the selected gauges, by key.
func (r *Reader) Gauges(ctx context.Context, category string, f Filter) ([]Gauge, error) {
	var gauges []Gauge
	selected := f.matcher()
	err := r.eachSet(ctx, r.shardsOf(f), func(k keys) string { return k.gauges(category) }, func(shard int, members []redis.Z) error {
		k := keysOf(r.layout, shard)
		members = slices.DeleteFunc(members, func(z redis.Z) bool { return !selected(nameOf(z)) })
		for some := range slices.Chunk(members, gaugesPerCall) {
			names := make([]any, len(some))
			for i, z := range some {
				names[i] = z.Member
			}
			reply, err := readGauges.Run(ctx, r.client, []string{k.gauges(category), k.gaugeTimes(category)}, names...).StringSlice()
			if err != nil {
				return err
			}
			for i, z := range some {
				stamp, _, _ := strings.Cut(reply[2*i+1], " ")
				value, valueErr := strconv.ParseFloat(reply[2*i], 64)
				time, timeErr := strconv.ParseInt(stamp, 10, 64)
				gauges = append(gauges, Gauge{nameOf(z), value, time, valueErr != nil || timeErr != nil})
			}
		}
		return nil
	})
	slices.SortFunc(gauges, func(a, b Gauge) int { return strings.Compare(a.Key, b.Key) })
	return gauges, err
}
