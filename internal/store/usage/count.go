package usage

import (
	"cmp"
	"math/big"
	"math/bits"
	"strconv"
)

// Count is a sum of uses. It has 128 bits, since the counts of many keys or
// days can pass 2^64 while each is within its limit.
type Count struct{ high, low uint64 }

// CountOf returns n as a Count.
func CountOf(n uint64) Count { return Count{low: n} }

// Add returns the sum.
func (c Count) Add(d Count) Count {
	low, carry := bits.Add64(c.low, d.low, 0)
	return Count{c.high + d.high + carry, low}
}

// less returns the difference, or 0 if d is larger.
func (c Count) less(d Count) Count {
	if c.Cmp(d) <= 0 {
		return Count{}
	}
	low, borrow := bits.Sub64(c.low, d.low, 0)
	return Count{c.high - d.high - borrow, low}
}

// Cmp returns -1, 0 or 1 as c is below, at or above d.
func (c Count) Cmp(d Count) int {
	return cmp.Or(cmp.Compare(c.high, d.high), cmp.Compare(c.low, d.low))
}

// IsZero reports whether there was no use.
func (c Count) IsZero() bool { return c == Count{} }

func (c Count) String() string {
	if c.high == 0 {
		return strconv.FormatUint(c.low, 10)
	}
	n := new(big.Int).SetUint64(c.high)
	return n.Lsh(n, 64).Or(n, new(big.Int).SetUint64(c.low)).String()
}

// MarshalJSON gives a number with all its digits.
func (c Count) MarshalJSON() ([]byte, error) { return []byte(c.String()), nil }
