// Package rowid holds the IDs of a source's rows, and ranges of them. Signed and
// unsigned 64-bit IDs sort together, and arithmetic on them never wraps. It does no I/O.
package rowid

import (
	"cmp"
	"math"
	"math/big"
	"math/bits"
	"strconv"
)

// ID is a row's ID, signed or unsigned. It has 128 bits, so that stepping past
// either end of the 64-bit ranges cannot wrap.
type ID struct {
	high int64
	low  uint64
}

// The lowest and highest ID that a row can have, and the cursor that has
// passed no row.
var (
	Min  = Signed(math.MinInt64)
	Max  = ID{0, math.MaxUint64}
	None = Min.Minus(1)
)

// Signed returns the ID n.
func Signed(n int64) ID { return ID{n >> 63, uint64(n)} }

// Parse reads a signed or unsigned 64-bit integer.
func Parse(text string) (ID, bool) {
	if n, err := strconv.ParseUint(text, 10, 64); err == nil {
		return ID{0, n}, true
	}
	n, err := strconv.ParseInt(text, 10, 64)
	return Signed(n), err == nil
}

// FromBig returns the ID n, which must fit in 64 bits. It returns ifNil if n is nil.
func FromBig(n *big.Int, ifNil ID) ID {
	if n == nil {
		return ifNil
	}
	id, _ := Parse(n.String())
	return id
}

// Big returns the ID, or nil for None.
func (a ID) Big() *big.Int {
	if a == None {
		return nil
	}
	n := big.NewInt(a.high)
	return n.Add(n.Lsh(n, 64), new(big.Int).SetUint64(a.low))
}

// Int64 returns the ID, which must be in the signed range.
func (a ID) Int64() int64 { return int64(a.low) }

func (a ID) String() string {
	if a == None {
		return "none"
	}
	return a.Big().String()
}

// Compare returns -1, 0 or 1.
func (a ID) Compare(b ID) int { return cmp.Or(cmp.Compare(a.high, b.high), cmp.Compare(a.low, b.low)) }

// Less reports whether a is below b.
func (a ID) Less(b ID) bool { return a.high < b.high || a.high == b.high && a.low < b.low }

// Plus returns a + n.
func (a ID) Plus(n uint64) ID {
	low, carry := bits.Add64(a.low, n, 0)
	return ID{a.high + int64(carry), low}
}

// Minus returns a - n.
func (a ID) Minus(n uint64) ID {
	low, borrow := bits.Sub64(a.low, n, 0)
	return ID{a.high - int64(borrow), low}
}

// Since returns a - b, limited to the range of a uint64.
func (a ID) Since(b ID) uint64 {
	low, borrow := bits.Sub64(a.low, b.low, 0)
	switch high := a.high - b.high - int64(borrow); {
	case high < 0:
		return 0
	case high > 0:
		return math.MaxUint64
	}
	return low
}

// Lower returns the lower of two IDs.
func Lower(a, b ID) ID {
	if a.Less(b) {
		return a
	}
	return b
}

// Higher returns the higher of two IDs.
func Higher(a, b ID) ID {
	if a.Less(b) {
		return b
	}
	return a
}

// Range is the IDs from First to Last, both included.
type Range struct{ First, Last ID }

// Empty reports whether the range holds no ID.
func (r Range) Empty() bool { return r.Last.Less(r.First) }

// Within returns the IDs that are in both ranges.
func (r Range) Within(s Range) Range { return Range{Higher(r.First, s.First), Lower(r.Last, s.Last)} }
