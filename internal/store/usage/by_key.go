package usage

import (
	"iter"

	"github.com/tallymeter/tallymeter/internal/store/format"
)

// ByKey maps keys to values. It shares the keys' names with the reader's cache, so that a report
// on a million keys does not hold them several times over. The zero value is empty.
type ByKey[T any] struct {
	layout *format.Layout // nil if there is only one part
	parts  []keyedPart[T] // by shard
}

type keyedPart[T any] struct {
	names names
	// These are by the keys' numbers, and may be shorter than names.
	values  []T
	present []bool
}

func newByKey[T any](l *format.Layout) ByKey[T] {
	return ByKey[T]{layout: l, parts: make([]keyedPart[T], l.Shards)}
}

func (b *ByKey[T]) partOf(key string) *keyedPart[T] {
	if b.layout == nil {
		return &b.parts[0]
	}
	return &b.parts[b.layout.ShardOf([]byte(key))]
}

// Get returns a key's value, and whether it has one.
func (b *ByKey[T]) Get(key string) (value T, present bool) {
	if b.parts == nil {
		return value, false
	}
	p := b.partOf(key)
	if number := p.names.find(key); number >= 0 && number < len(p.values) {
		return p.values[number], p.present[number]
	}
	return value, false
}

// Set gives a key a value.
func (b *ByKey[T]) Set(key string, value T) {
	if b.parts == nil {
		b.parts = make([]keyedPart[T], 1)
	}
	p := b.partOf(key)
	p.set(p.names.add(key), value)
}

func (p *keyedPart[T]) set(number int, value T) {
	p.values, p.present = extend(p.values, number+1), extend(p.present, number+1)
	p.values[number], p.present[number] = value, true
}

// extend appends zeros to a slice that is shorter than length.
func extend[T any](s []T, length int) []T { return append(s, make([]T, max(0, length-len(s)))...) }

// All yields each key that has a value, in no order.
func (b *ByKey[T]) All() iter.Seq2[string, T] {
	return func(yield func(string, T) bool) {
		for i := range b.parts {
			p := &b.parts[i]
			for number, value := range p.values {
				if p.present[number] && !yield(p.names.at(number), value) {
					return
				}
			}
		}
	}
}

// Len returns how many keys have a value.
func (b *ByKey[T]) Len() (n int) {
	for range b.All() {
		n++
	}
	return n
}
