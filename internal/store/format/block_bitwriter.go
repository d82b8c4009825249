package format

import (
	"encoding/binary"
	"math/bits"
)

// numberOrder is the order of the Golomb code in which a number states its width.
const numberOrder = 3

// bitWriter appends bits, and fills each byte from its lowest bit.
type bitWriter struct {
	bytes   []byte
	pending uint64
	used    uint // bits of pending, always fewer than 64
}

// bits writes value, which must fit width bits. The width is 64 at most.
func (w *bitWriter) bits(value uint64, width uint) {
	w.pending |= value << (w.used & 63)
	if w.used += width; w.used >= 64 {
		w.bytes = binary.LittleEndian.AppendUint64(w.bytes, w.pending)
		w.used -= 64
		w.pending = value >> (width - w.used)
	}
}

func (w *bitWriter) flag(set bool) {
	if set {
		w.bits(1, 1)
	} else {
		w.bits(0, 1)
	}
}

// bounded writes a value from 0 to limit in truncated binary.
func (w *bitWriter) bounded(value, limit uint64) {
	width, short := boundedWidth(limit)
	coded := value
	if value > lowBits(width)>>1 {
		coded += short
	}
	if value < short {
		width--
	}
	w.bits(coded, width)
}

// boundedWidth returns the bits that values up to limit take, and how many of the lowest
// values take one bit less.
func boundedWidth(limit uint64) (width uint, short uint64) {
	width = uint(bits.Len64(limit))
	return width, lowBits(width) - limit
}

// golomb writes a zero for each bit by which value is wider than order, then a one, and then
// the bits of value that this leaves unknown.
func (w *bitWriter) golomb(value uint64, order uint) {
	zeros, width := golombParts(uint(bits.Len64(value)), order)
	value &= 1<<(width&63) - 1
	if total := zeros + 1 + width; total <= 64 {
		w.bits((value<<1|1)<<(zeros&63), total)
		return
	}
	w.bits(0, zeros)
	w.bits(value<<1|1, width+1)
}

func golombParts(valueWidth, order uint) (zeros, width uint) {
	return max(valueWidth, order) - order, max(valueWidth, order+1) - 1
}

func golombBits(valueWidth, order uint) int {
	zeros, width := golombParts(valueWidth, order)
	return int(zeros + 1 + width)
}

// number writes a value of any size: its width, and then its bits below the highest.
func (w *bitWriter) number(value uint64) {
	width := uint(bits.Len64(value))
	w.golomb(uint64(width), numberOrder)
	if width > 1 {
		w.bits(value&lowBits(width-1), width-1)
	}
}

func numberBits(value uint64) int {
	width := bits.Len64(value)
	return golombBits(uint(bits.Len(uint(width))), numberOrder) + max(width-1, 0)
}

func (w *bitWriter) signed(value int64) { w.number(zigzag(value)) }

// sized writes a length and text, from the next whole byte.
func (w *bitWriter) sized(text string) { w.bytes = appendSized(w.align(), text) }

// align fills the last byte with zeros, and returns all that has been written.
func (w *bitWriter) align() []byte {
	for range (w.used + 7) / 8 {
		w.bytes = append(w.bytes, byte(w.pending))
		w.pending >>= 8
	}
	w.used = 0
	return w.bytes
}

func lowBits(width uint) uint64 { return 1<<width - 1 }

// zigzag maps 0, -1, 1, -2 and so on to 0, 1, 2, 3 and so on.
func zigzag(value int64) uint64 { return uint64(value<<1 ^ value>>63) }

func unzigzag(value uint64) int64 { return int64(value>>1) ^ -int64(value&1) }
