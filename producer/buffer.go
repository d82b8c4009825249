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
	entryBytes = 128 // charged for each entry, on top of its names
	never      = math.MinInt64
)

var (
	errClosed   = errors.New("the producer is closed")
	errFull     = errors.New("the buffer is full")
	errBadKey   = errors.New("a key is 1 to 1024 bytes of UTF-8")
	errBadCount = errors.New("a count is a whole number from 0 to 10^12")
	errBadGauge = errors.New("a gauge must be finite")
)

type name struct{ category, key string }

// newName applies the consumer's rules here, because it rejects a record whole.
func newName(category, key string) (name, error) {
	n := name{cmp.Or(category, schema.DefaultCategory), key}
	if key == "" || len(key) > schema.MaxKeyBytes || !utf8.ValidString(key) {
		return n, errBadKey
	}
	return n, schema.CheckCategory(n.category)
}

func (n name) cost() int { return len(n.category) + len(n.key) + entryBytes }

// clone lets go of any larger string that the names were cut from.
func (n name) clone() name { return name{strings.Clone(n.category), strings.Clone(n.key)} }

type cell struct {
	name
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

	mu       sync.Mutex
	closed   bool
	size     int
	sums     map[cell]*uint64     // pointers, as assigning to a map would swap its key for the caller's string
	spilled  []*schema.UsageEvent // sums that could grow no more
	gauges   map[name]gauge
	held     map[name]int
	heldSize int
	heldHour int64 // when the holds were last reported
	dropped  uint64
	cause    error // of the last drop
}

func newBuffer(limit int, now func() time.Time) *buffer {
	return &buffer{
		limit: limit, now: now, heldHour: never,
		sums: map[cell]*uint64{}, gauges: map[name]gauge{}, held: map[name]int{},
	}
}

// update runs a change under the lock, and counts it as dropped if it fails.
func (b *buffer) update(category, key string, weight uint64, change func(name) error) {
	n, err := newName(category, key)
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed {
		err = errClosed
	} else if err == nil {
		err = change(n)
	}
	if err != nil {
		b.dropped, b.cause = b.dropped+weight, err
	}
}

func (b *buffer) count(category, key string, uses int64) {
	if uses < 0 || uses > schema.MaxCount {
		b.drop(1, errBadCount)
		return
	}
	b.update(category, key, max(uint64(uses), 1), func(n name) error { return b.add(n, uint64(uses)) })
}

func (b *buffer) gauge(category, key string, value float64) {
	b.update(category, key, 1, func(n name) error {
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
	b.update(category, key, 1, func(n name) error {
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
	n := name{cmp.Or(category, schema.DefaultCategory), key}
	b.mu.Lock()
	defer b.mu.Unlock()
	switch {
	case b.closed || b.held[n] == 0:
	case b.held[n] > 1:
		b.held[n]--
	default:
		delete(b.held, n)
		b.heldSize -= n.cost()
		if err := b.add(n, 0); err != nil { // a day may have begun since the last report
			b.dropped, b.cause = b.dropped+1, err
		}
	}
}

func (b *buffer) add(n name, uses uint64) error {
	c := cell{n, b.now().Unix() / 60}
	sum := b.sums[c]
	if sum != nil && *sum+uses <= schema.MaxCount {
		*sum += uses
		return nil
	}
	if !b.reserve(&b.size, n) {
		return errFull
	}
	c.name = n.clone()
	if sum != nil {
		b.spilled = append(b.spilled, countEvents(map[cell]*uint64{c: sum})...)
	}
	b.sums[c] = new(uses)
	return nil
}

func (b *buffer) reserve(size *int, n name) bool {
	if *size+n.cost() > b.limit {
		return false
	}
	*size += n.cost()
	return true
}

func (b *buffer) drop(weight uint64, cause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.dropped, b.cause = b.dropped+weight, cause
}

func (b *buffer) drops() (total uint64, lastCause error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.dropped, b.cause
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

func (b *buffer) take() []*schema.UsageEvent {
	b.mu.Lock()
	sums, events, gauges := b.sums, b.spilled, b.gauges
	b.sums, b.spilled, b.gauges, b.size = map[cell]*uint64{}, nil, map[name]gauge{}, 0
	minute := b.now().Unix() / 60
	var due []name
	if b.heldHour != minute/60 {
		b.heldHour, due = minute/60, slices.Collect(maps.Keys(b.held))
	}
	if b.closed {
		clear(b.held)
	}
	b.mu.Unlock()

	for _, n := range due {
		if c := (cell{n, minute}); sums[c] == nil {
			sums[c] = new(uint64)
		}
	}
	events = append(events, countEvents(sums)...)
	for n, g := range gauges {
		events = append(events, gaugeEvent(n, g))
	}
	return events
}
