package usage

import (
	"math"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// cacheBytes holds about a hundred days on each of which 100,000 keys are used.
const cacheBytes = 128 << 20

// These are the bytes of memory that each thing takes besides its text, including its entry in
// a map.
const (
	tableBytes  = 512
	nameBytes   = 64
	columnBytes = 160
	countBytes  = 12
)

type tableID struct {
	category string
	shard    int
}

// table is what has been read of one category in one shard. Each key's name is
// kept once and numbered, so adding up days takes no hashing.
type table struct {
	// mu is held while days are read, so that equal queries share one read.
	mu      sync.Mutex
	names   []string
	numbers map[string]uint32
	columns map[calendar.Day]*column
	bytes   int

	charged int // guarded by the cache's lock
}

// column is one day of a table.
type column struct {
	token   string
	numbers []uint32
	counts  []uint64
	// incomplete says that the counts add up to less than the day's total. That happens when
	// the set expired under a shorter retention, even if a late use has created it again.
	incomplete bool
}

func (c *column) bytes() int { return columnBytes + countBytes*len(c.counts) }

// newColumn takes a day's members, which should add up to total or more.
func (t *table) newColumn(members []redis.Z, total Count) *column {
	c := &column{numbers: make([]uint32, len(members)), counts: make([]uint64, len(members))}
	sum, exact := Count{}, true
	for i, z := range members {
		name := nameOf(z)
		number, known := t.numbers[name]
		if !known {
			number = uint32(len(t.names))
			t.names, t.numbers[name] = append(t.names, name), number
			t.bytes += nameBytes + len(name)
		}
		c.numbers[i], c.counts[i] = number, math.MaxUint64
		if z.Score < math.MaxUint64 {
			c.counts[i] = uint64(z.Score)
		}
		sum, exact = sum.Add(CountOf(c.counts[i])), exact && z.Score < 1<<53
	}
	c.incomplete = exact && sum.Cmp(total) < 0
	return c
}

func (t *table) forget(day calendar.Day) {
	if c := t.columns[day]; c != nil {
		t.bytes -= c.bytes()
		delete(t.columns, day)
	}
}

// cache bounds the tables' memory. It never decides whether a column is
// current: every query compares the column's token with the one in Redis.
type cache struct {
	mu            sync.Mutex
	tables        map[tableID]*table
	bytes, budget int
}

// acquire returns a locked table.
func (c *cache) acquire(id tableID) *table {
	c.mu.Lock()
	t := c.tables[id]
	if t == nil {
		t = &table{numbers: map[string]uint32{}, columns: map[calendar.Day]*column{}, bytes: tableBytes}
		c.tables[id] = t
	}
	c.mu.Unlock()
	t.mu.Lock()
	return t
}

// release unlocks a table, and drops whole tables until the rest fit the budget. That also
// frees the names of keys that are no longer used. The tables are chosen at random: queries
// read the shards in order, so the least recently used table is the next one needed.
func (c *cache) release(id tableID, t *table) {
	defer t.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tables[id] == t {
		c.bytes += t.bytes - t.charged
		t.charged = t.bytes
	}
	for id, t := range c.tables {
		if c.bytes <= c.budget {
			break
		}
		c.bytes -= t.charged
		delete(c.tables, id)
	}
}
