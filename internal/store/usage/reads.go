package usage

// A key's value in the hash of readers is
//
//	NAMED_DAY UNNAMED_DAY LIMIT READS
//
// READS are 12 bytes each: an origin's ID and a time. The script appends new ones without looking
// at the others, and keeps only each origin's latest once they take over LIMIT bytes.
//
// NAMED_DAY is the last day of a named use. A key's last use can be later only because of an
// unnamed use. So most unnamed uses need no entry here, and those that the first release writes
// are seen too. UNNAMED_DAY, which may be empty, is the last day of an unnamed use that a named
// one has caught up with.

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/store/change"
)

const (
	readBytes = change.OriginIDBytes + 6
	// timeBias makes the times since the year 1413 positive, and leaves room for those up to 9999.
	timeBias = 1 << 44
	// unrecordedID stands for the origins that were not admitted.
	unrecordedID = "\xff\xff\xff\xff\xff\xff"
	// fieldsPerCommand bounds the work of one HMGET.
	fieldsPerCommand = 1000
)

func appendRead(text []byte, r *change.Read) []byte {
	t := max(r.Time+timeBias, 0)
	return append(append(text, r.By.ID...), byte(t>>40), byte(t>>32), byte(t>>24), byte(t>>16), byte(t>>8), byte(t))
}

func timeOfRead(read string) (time int64) {
	for i := change.OriginIDBytes; i < readBytes; i++ {
		time = time<<8 | int64(read[i])
	}
	return time - timeBias
}

// Origin is who made a use. The Service "" is the unknown reader, and a use with the Env ""
// counts in every env.
type Origin = change.Origin

// Read is an origin's last use or hold of a key.
type Read struct {
	Origin
	// Time is in Unix milliseconds. With neither a service nor an env only the day is known, and
	// Time is its start.
	Time int64
	Day  calendar.Day
	// Unrecorded stands for all the origins for which there was no room. Origin is then empty.
	Unrecorded bool
}

// LastUse is LastUses for one key. The result has one entry or none.
func (r *Reader) LastUse(ctx context.Context, category, key string) (map[string]calendar.Day, error) {
	day, err := r.client.ZScore(ctx, keysOf(r.layout, r.layout.ShardOf([]byte(key))).lastUse(category), key).Result()
	if errors.Is(err, redis.Nil) {
		return map[string]calendar.Day{}, nil
	}
	return map[string]calendar.Day{key: calendar.Day(day)}, err
}

// Readers returns who has used each of some keys, latest first. lastUses is the result of
// LastUses, or a part of it. Each of its keys has at least one reader.
func (r *Reader) Readers(ctx context.Context, category string, lastUses map[string]calendar.Day) (map[string][]Read, error) {
	names := make([][]string, r.layout.Shards)
	for key := range lastUses {
		shard := r.layout.ShardOf([]byte(key))
		names[shard] = append(names[shard], key)
	}
	reads := make([][][]Read, r.layout.Shards)
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(shardReaders)
	for shard := range names {
		group.Go(func() (err error) {
			reads[shard], err = r.shardReaders(ctx, keysOf(r.layout, shard), category, names[shard], lastUses)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	readers := make(map[string][]Read, len(lastUses))
	for shard := range names {
		for i, key := range names[shard] {
			readers[key] = reads[shard][i]
		}
	}
	return readers, nil
}

func (r *Reader) shardReaders(ctx context.Context, k keys, category string, names []string, lastUses map[string]calendar.Day) ([][]Read, error) {
	values, err := r.fields(ctx, k.readers(category), names)
	if err != nil {
		return nil, err
	}
	stored, origins := make([]storedReaders, len(names)), map[string]*originReads{}
	for i, value := range values {
		var ok bool
		if stored[i], ok = parseReaders(value, lastUses[names[i]]); !ok {
			return nil, fmt.Errorf("the field %q of the Redis key %q holds something that Tallymeter did not write", names[i], k.readers(category))
		}
		for reads := stored[i].reads; reads != ""; reads = reads[readBytes:] {
			if id := reads[:change.OriginIDBytes]; origins[id] == nil {
				origins[id] = &originReads{}
			}
		}
	}
	// An origin is admitted before its first read is stored, so the names are read second.
	ids := slices.Collect(maps.Keys(origins))
	encoded, err := r.fields(ctx, k.origins(category), ids)
	if err != nil {
		return nil, err
	}
	unrecorded := &originReads{unrecorded: true}
	for i, id := range ids {
		if origins[id].Origin = change.ParseOrigin(encoded[i]); encoded[i] == "" {
			origins[id] = unrecorded
		}
	}
	all := make([][]Read, len(names))
	for i := range stored {
		all[i] = stored[i].resolve(r.layout.Calendar, origins, i+1)
	}
	return all, nil
}

// fields returns some fields of a hash, with "" for those that it lacks.
func (r *Reader) fields(ctx context.Context, hash string, names []string) ([]string, error) {
	values := make([]string, 0, len(names))
	for some := range slices.Chunk(names, fieldsPerCommand) {
		reply, err := r.client.HMGet(ctx, hash, some...).Result()
		if err != nil {
			return nil, fmt.Errorf("reading %q: %w", hash, err)
		}
		for _, value := range reply {
			text, _ := value.(string)
			values = append(values, text)
		}
	}
	return values, nil
}

// noDay is before every day.
const noDay calendar.Day = math.MinInt32

type storedReaders struct {
	unnamedDay calendar.Day
	reads      string
}

func parseReaders(value string, lastUse calendar.Day) (s storedReaders, ok bool) {
	if value == "" {
		return storedReaders{unnamedDay: lastUse}, true
	}
	named, rest, _ := strings.Cut(value, " ")
	unnamed, rest, _ := strings.Cut(rest, " ")
	_, s.reads, _ = strings.Cut(rest, " ")
	namedDay, err := strconv.ParseInt(named, 10, 32)
	unnamedDay := int64(noDay)
	if err == nil && unnamed != "" {
		unnamedDay, err = strconv.ParseInt(unnamed, 10, 32)
	}
	if s.unnamedDay = calendar.Day(unnamedDay); lastUse > calendar.Day(namedDay) {
		s.unnamedDay = max(s.unnamedDay, lastUse)
	}
	return s, err == nil && s.reads != "" && len(s.reads)%readBytes == 0
}

// originReads is an origin, and its place among the reads of the key that it was last seen in.
type originReads struct {
	Origin
	unrecorded bool
	key, place int
}

// resolve returns the latest read of each origin. key is a number that differs for each call.
func (s storedReaders) resolve(cal *calendar.Calendar, origins map[string]*originReads, key int) (reads []Read) {
	for rest := s.reads; rest != ""; rest = rest[readBytes:] {
		id, time := rest[:change.OriginIDBytes], timeOfRead(rest)
		switch o := origins[id]; {
		case id == change.UnnamedID: // the read of a purged origin
			s.unnamedDay = max(s.unnamedDay, cal.DayOf(time))
		case o.key == key:
			reads[o.place].Time = max(reads[o.place].Time, time)
		default:
			o.key, o.place = key, len(reads)
			reads = append(reads, Read{Origin: o.Origin, Time: time, Unrecorded: o.unrecorded})
		}
	}
	for i := range reads {
		reads[i].Day = cal.DayOf(reads[i].Time)
	}
	if s.unnamedDay != noDay {
		reads = append(reads, Read{Time: cal.DayStart(s.unnamedDay), Day: s.unnamedDay})
	}
	slices.SortStableFunc(reads, func(a, b Read) int { return cmp.Or(cmp.Compare(b.Time, a.Time), compareOrigins(a.Origin, b.Origin)) })
	return reads
}

func compareOrigins(a, b Origin) int {
	return cmp.Or(strings.Compare(a.Service, b.Service), strings.Compare(a.Env, b.Env))
}
