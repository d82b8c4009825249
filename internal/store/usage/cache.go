package usage

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/tallymeter/tallymeter/internal/calendar"
)

// cacheBytes holds about two months in which a million keys are used every day.
const cacheBytes = 128 << 20

// These are the bytes of memory that each thing takes besides its content, including its entry
// in a map.
const (
	tableBytes  = 512
	columnBytes = 112
)

type tableID struct {
	category string
	shard    int
}

// table is what has been read of one category in one shard. Each key's name is
// kept once and numbered, so adding up days takes no hashing.
type table struct {
	tableID
	// mu is held while days are read, so that equal queries share one read.
	mu          sync.Mutex
	names       names
	columns     map[calendar.Day]*column
	columnBytes int

	charged int // guarded by the cache's lock
}

func (t *table) bytes() int { return tableBytes + t.names.bytes() + t.columnBytes }

// column is one day of a table.
type column struct {
	token string
	// packed has a varint for each key's count, in the order of the keys' numbers. A 0 is
	// followed by how many keys in a row have no count.
	packed []byte
	// incomplete says that the counts add up to less than the day's total. That happens when
	// the set expired under a shorter retention, even if a late use has created it again.
	incomplete bool
}

func (c *column) bytes() int { return columnBytes + cap(c.packed) }

// all yields the number and the count of each key that has one.
func (c *column) all(yield func(number int, count uint64) bool) {
	for number, rest := 0, c.packed; len(rest) > 0; {
		count, width := uint64(rest[0]), 1
		if count >= 0x80 {
			count, width = binary.Uvarint(rest)
		}
		if rest = rest[width:]; count == 0 {
			absent, width := binary.Uvarint(rest)
			number, rest = number+int(absent), rest[width:]
		} else if number++; !yield(number-1, count) {
			return
		}
	}
}

// newColumn takes a day's members, which should add up to total or more.
func (t *table) newColumn(members []redis.Z, total Count) *column {
	counts := make([]uint64, t.names.len()+len(members))
	sum, exact := Count{}, true
	for _, z := range members {
		count := uint64(math.MaxUint64)
		if z.Score < math.MaxUint64 {
			count = uint64(z.Score)
		}
		counts[t.names.add(nameOf(z))] = count
		sum, exact = sum.Add(CountOf(count)), exact && z.Score < 1<<53
	}
	packed, next := make([]byte, 0, 2*len(members)), 0
	for number, count := range counts[:t.names.len()] {
		if count == 0 {
			continue
		}
		if number > next {
			packed = binary.AppendUvarint(append(packed, 0), uint64(number-next))
		}
		packed, next = binary.AppendUvarint(packed, count), number+1
	}
	return &column{packed: slices.Clone(packed), incomplete: exact && sum.Cmp(total) < 0}
}

func (t *table) forget(day calendar.Day) {
	if c := t.columns[day]; c != nil {
		t.columnBytes -= c.bytes()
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
		t = &table{tableID: id, columns: map[calendar.Day]*column{}}
		c.tables[id] = t
	}
	c.mu.Unlock()
	t.mu.Lock()
	return t
}

// release unlocks a table, and drops whole tables until the rest fit the budget. That also
// frees the names of keys that are no longer used. The tables are chosen at random: queries
// read the shards in order, so the least recently used table is the next one needed.
func (c *cache) release(t *table) {
	defer t.mu.Unlock()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.tables[t.tableID] == t {
		c.bytes += t.bytes() - t.charged
		t.charged = t.bytes()
	}
	for id, t := range c.tables {
		if c.bytes <= c.budget {
			break
		}
		c.bytes -= t.charged
		delete(c.tables, id)
	}
}
