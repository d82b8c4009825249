package format

import (
	"encoding/binary"
	"math/bits"
)

// peekBits is how many bits of peek's result are sure to come from the input.
const peekBits = 57

// bitReader reads what a bitWriter wrote. Past the end it reads zeros and counts as failed, so
// a caller may read on and check once. Its results keep their stated bounds even then.
type bitReader struct {
	bytes    []byte
	position uint // in bits
}

func (r *bitReader) fail()        { r.position = uint(len(r.bytes))*8 + 1 }
func (r *bitReader) failed() bool { return r.position > uint(len(r.bytes))*8 }

// finished reports whether r has read into its last byte, and has not failed.
func (r *bitReader) finished() bool { return (r.position+7)/8 == uint(len(r.bytes)) }

func (r *bitReader) peek() uint64 {
	at := r.position / 8
	if at+8 <= uint(len(r.bytes)) {
		return binary.LittleEndian.Uint64(r.bytes[at:]) >> (r.position % 8)
	}
	var word uint64
	for i := uint(len(r.bytes)); i > at; i-- {
		word = word<<8 | uint64(r.bytes[i-1])
	}
	return word >> (r.position % 8)
}

func (r *bitReader) bits(width uint) uint64 {
	if width > peekBits {
		low := r.bits(32)
		return low | r.bits(width-32)<<32
	}
	value := r.peek() & lowBits(width)
	r.position += width
	return value
}

func (r *bitReader) flag() bool { return r.bits(1) == 1 }

// bounded returns a value from 0 to limit.
func (r *bitReader) bounded(limit uint64) uint64 {
	if limit == 0 {
		return 0
	}
	width, short := boundedWidth(limit)
	value := r.bits(width - 1)
	if value >= short && r.flag() {
		value += 1<<(width-1) - short
	}
	return value
}

// fillBounded sets each of values to base plus a value from 0 to limit. Whether a value has its
// last bit cannot be predicted, so this uses arithmetic where bounded branches.
func (r *bitReader) fillBounded(values []int64, base int64, limit uint64) {
	width, short := boundedWidth(limit)
	if width == 0 || width > peekBits {
		for i := range values {
			values[i] = base + int64(r.bounded(limit))
		}
		return
	}
	top := (width - 1) & 63
	for each := int(peekBits / width); len(values) > 0; {
		n := min(each, len(values))
		r.position += top*uint(n) + splitBounded(values[:n], r.peek(), base, top, short)
		values = values[n:]
	}
}

// splitBounded takes values from a word, and returns how many of them had their last bit. It is
// not inlined, so that the loop has the registers to itself.
//
//go:noinline
func splitBounded(values []int64, word uint64, base int64, top uint, short uint64) (longs uint) {
	top &= 63
	mask, extra := uint64(1)<<top-1, 1<<top-short
	for i := range values {
		value := word & mask
		word >>= top
		added := extra & -(word & 1)
		rest := word >> 1
		if value < short {
			added, rest = 0, word
		}
		longs += uint((short - 1 - value) >> 63)
		values[i], word = base+int64(value+added), rest
	}
	return longs
}

// fillGolomb sets each of values to base plus a Golomb code. It takes as many codes from each
// peek as that holds.
func (r *bitReader) fillGolomb(values []int64, base int64, order uint) {
	for i := 0; i < len(values); {
		word, used := r.peek(), uint(0)
		for ; i < len(values); i++ {
			zeros := uint(bits.TrailingZeros64(word))
			top := (zeros + 127) >> 7 // 1 if there are any
			width := order + zeros - top
			total := zeros + 1 + width
			if used+total > peekBits {
				break
			}
			values[i] = base + int64(word>>((zeros+1)&63)&(1<<(width&63)-1)|uint64(top)<<(width&63))
			word, used = word>>(total&63), used+total
		}
		if r.position += used; used == 0 {
			values[i] = base + int64(r.longGolomb(order))
			i++
		}
	}
}

func (r *bitReader) golomb(order uint) uint64 {
	word := r.peek()
	zeros := uint(bits.TrailingZeros64(word))
	top := min(zeros, 1)
	width := order + zeros - top
	if total := zeros + 1 + width; total <= peekBits {
		r.position += total
		return word>>((zeros+1)&63)&(1<<(width&63)-1) | uint64(top)<<(width&63)
	}
	return r.longGolomb(order)
}

func (r *bitReader) longGolomb(order uint) uint64 {
	if r.flag() {
		return r.bits(order)
	}
	for width := order; width < 64; width++ {
		if r.flag() {
			return r.bits(width) | 1<<width
		}
	}
	r.fail()
	return 0
}

func (r *bitReader) number() uint64 {
	width := r.golomb(numberOrder)
	if width > 64 {
		r.fail()
		return 0
	}
	if width == 0 {
		return 0
	}
	return r.bits(uint(width-1)) | 1<<(width-1)
}

// atMost reads a number, and fails if it is above limit.
func (r *bitReader) atMost(limit uint64) uint64 {
	value := r.number()
	if value > limit {
		r.fail()
		return 0
	}
	return value
}

func (r *bitReader) signed() int64 { return unzigzag(r.number()) }

// sized reads a length and that many bytes, from the next whole byte.
func (r *bitReader) sized() []byte {
	start := min((r.position+7)/8, uint(len(r.bytes)))
	size, width := binary.Uvarint(r.bytes[start:])
	if width <= 0 || size > uint64(len(r.bytes[start:])-width) {
		r.fail()
		return nil
	}
	start += uint(width)
	end := start + uint(size)
	r.position = end * 8
	return r.bytes[start:end]
}
