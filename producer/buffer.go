package producer

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"github.com/tallymeter/tallymeter/schema"
)

const (
	entryBytes = 128 // the memory counted for each entry, on top of its category and key
	never      = math.MinInt64
)

var (
	errClosed   = errors.New("the producer is closed")
	errFull     = errors.New("the buffer is full")
	errBadKey   = errors.New("a key is 1 to 1024 bytes of UTF-8")
	errBadCount = errors.New("a count is a whole number from 0 to 10^12")
	errBadGauge = errors.New("a gauge must be finite")
)

type usageKey struct{ category, key string }

// newUsageKey checks a category and key by the consumer's rules. The consumer rejects a whole
// record for one bad key, which would lose the other keys that are sent with it.
func newUsageKey(category, key string) (usageKey, error) {
	n := usageKey{cmp.Or(category, schema.DefaultCategory), key}
	if key == "" || len(key) > schema.MaxKeyBytes || !utf8.ValidString(key) {
		return n, errBadKey
	}
	return n, schema.CheckCategory(n.category)
}

func (n usageKey) bytes() int { return len(n.category) + len(n.key) + entryBytes }

// clone copies both strings, so that the buffer does not keep alive a larger string that they
// are part of.
func (n usageKey) clone() usageKey { return usageKey{strings.Clone(n.category), strings.Clone(n.key)} }

type keyMinute struct {
	usageKey
	minute int64
}

type gauge struct {
	value float64
	time  time.Time
}

// buffer sums uses in bounded memory until the sender takes them. It does no I/O.
type buffer struct {
	limit int
	now   func() time.Time

	mu        sync.Mutex
	closed    bool
	size      int
	sums      map[keyMinute]*uint64 // pointers, as assigning to a map would swap its key for the caller's string
	fullSums  []*schema.UsageEvent  // sums that have reached schema.MaxCount
	gauges    map[usageKey]gauge
	held      map[usageKey]int
	heldSize  int
	heldHour  int64 // the hour in which the held keys were last reported
	dropped   uint64
	lastCause error // of the last drop
}

func newBuffer(limit int, now func() time.Time) *buffer {
	return &buffer{
		limit: limit, now: now, heldHour: never,
		sums: map[keyMinute]*uint64{}, gauges: map[usageKey]gauge{}, held: map[usageKey]int{},
	}
}

// update runs a change under the lock. If the key is invalid or the change fails, it adds
// dropCount to the number of dropped uses.
func (b *buffer) update(category, key string, dropCount uint64, change func(usageKey) error) {
	n, err := newUsageKey(category, key)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		err = errClosed
	} else if err == nil {
		err = change(n)
	}
	if err != nil {
		b.dropped, b.lastCause = b.dropped+dropCount, err
	}
}

func (b *buffer) count(category, key string, uses int64) {
	if uses < 0 || uses > schema.MaxCount {
		b.drop(1, errBadCount)
		return
	}
	b.update(category, key, max(uint64(uses), 1), func(n usageKey) error { return b.add(n, uint64(uses)) })
}

func (b *buffer) gauge(category, key string, value float64) {
	b.update(category, key, 1, func(n usageKey) error {
		if math.IsNaN(value) || math.IsInf(value, 0) {
			return errBadGauge
		}
		if _, ok := b.gauges[n]; !ok && !b.reserve(&b.size, n) {
			return errFull
		}
		b.gauges[n.clone()] = gauge{value, b.now()}
		return nil
	})
}

func (b *buffer) hold(category, key string) {
	b.update(category, key, 1, func(n usageKey) error {
		if b.held[n] == 0 && !b.reserve(&b.heldSize, n) {
			return errFull
		}
		b.held[n.clone()]++
		if b.add(n, 0) != nil {
			b.heldHour = never
		}
		return nil
	})
}

func (b *buffer) release(category, key string) {
	n := usageKey{cmp.Or(category, schema.DefaultCategory), key}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed || b.held[n] == 0:
	case b.held[n] > 1:
		b.held[n]--
	default:
		delete(b.held, n)
		b.heldSize -= n.bytes()
		if err := b.add(n, 0); err != nil { // a day may have begun since the last report
			b.dropped, b.lastCause = b.dropped+1, err
		}
	}
}

func (b *buffer) add(n usageKey, uses uint64) error {
	c := keyMinute{n, b.now().Unix() / 60}
	sum := b.sums[c]
	if sum != nil && *sum+uses <= schema.MaxCount {
		*sum += uses
		return nil
	}
	if !b.reserve(&b.size, n) {
		return errFull
	}
	c.usageKey = n.clone()
	if sum != nil {
		b.fullSums = append(b.fullSums, countEvents(map[keyMinute]*uint64{c: sum})...)
	}
	b.sums[c] = new(uses)
	return nil
}

// reserve adds the size of one entry to *size, and reports false if there is no room for it.
func (b *buffer) reserve(size *int, n usageKey) bool {
	if *size+n.bytes() > b.limit {
		return false
	}
	*size += n.bytes()
	return true
}

func (b *buffer) drop(dropCount uint64, lastCause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropped, b.lastCause = b.dropped+dropCount, lastCause
}

func (b *buffer) drops() (total uint64, lastCause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.dropped, b.lastCause
}

// renewHolds makes the next take report every held key. Repeating a count of 0 is harmless.
func (b *buffer) renewHolds() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.heldHour = never
}

func (b *buffer) close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.closed, b.heldHour = true, never
}

// take empties the buffer and returns its content as events. Once an hour, it adds a count of
// 0 for each held key.
func (b *buffer) take() []*schema.UsageEvent {
	b.mu.Lock()
	sums, events, gauges := b.sums, b.fullSums, b.gauges
	b.sums, b.fullSums, b.gauges, b.size = map[keyMinute]*uint64{}, nil, map[usageKey]gauge{}, 0
	minute := b.now().Unix() / 60
	var due []usageKey
	if b.heldHour != minute/60 {
		b.heldHour, due = minute/60, slices.Collect(maps.Keys(b.held))
	}
	if b.closed {
		clear(b.held)
	}
	b.mu.Unlock()

	for _, n := range due {
		if c := (keyMinute{n, minute}); sums[c] == nil {
			sums[c] = new(uint64)
		}
	}
	events = append(events, countEvents(sums)...)
	for n, g := range gauges {
		events = append(events, gaugeEvent(n, g))
	}
	return events
}
