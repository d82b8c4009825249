package format

import "math/bits"

// The codes in which a list of integers can be packed.
const (
	codeConstant = iota // all equal the base
	codeBounded         // spread evenly from the base up to a limit
	codeAbove           // mostly a little above the base
	codeAround          // mostly near zero, on either side
	codeBits     = 2
)

// packing is a code with its parameters, and about how many bits a list takes in it.
type packing struct {
	code  uint64
	base  int64
	limit uint64 // for codeBounded
	order uint   // for codeAbove and codeAround
	bits  int
}

// planPacking chooses the code for values, and counts their runs on the way.
func planPacking(values []int64) (best packing, runs int) {
	low, high, previous := values[0], values[0], values[0]
	runs = 1
	for _, value := range values {
		low, high = min(low, value), max(high, value)
		if value != previous {
			runs++
		}
		previous = value
	}
	baseBits := numberBits(zigzag(low))
	if low == high {
		return packing{code: codeConstant, base: low, bits: baseBits}, runs
	}

	var widths [65]int
	skewed := packing{code: codeAround}
	if low < 0 && high > 0 {
		for _, value := range values {
			widths[bits.Len64(zigzag(value))]++
		}
	} else {
		skewed = packing{code: codeAbove, base: low, bits: baseBits}
		for _, value := range values {
			widths[bits.Len64(uint64(value-low))]++
		}
	}
	// One more order costs a bit for each narrower integer, and saves one for each that is
	// wider by two or more.
	for narrow := widths[0]; narrow < len(values)-narrow-widths[skewed.order+1]; narrow += widths[skewed.order] {
		skewed.order++
	}
	skewed.bits += numberBits(uint64(skewed.order))
	for width, left := uint(0), len(values); left > 0; width++ {
		skewed.bits += widths[width] * golombBits(width, skewed.order)
		left -= widths[width]
	}

	limit := uint64(high - low)
	width, short := boundedWidth(limit)
	shortShare := float64(short) / (float64(limit) + 1)
	even := packing{code: codeBounded, base: low, limit: limit}
	even.bits = baseBits + numberBits(limit) + len(values)*int(width) - int(float64(len(values))*shortShare)
	if even.bits <= skewed.bits {
		return even, runs
	}
	return skewed, runs
}

func (p *packing) write(w *bitWriter, values []int64) {
	w.bits(p.code, codeBits)
	if p.code != codeAround {
		w.signed(p.base)
	}
	switch p.code {
	case codeBounded:
		w.number(p.limit)
		for _, value := range values {
			w.bounded(uint64(value-p.base), p.limit)
		}
	case codeAbove:
		w.number(uint64(p.order))
		for _, value := range values {
			w.golomb(uint64(value-p.base), p.order)
		}
	case codeAround:
		w.number(uint64(p.order))
		for _, value := range values {
			w.golomb(zigzag(value), p.order)
		}
	}
}

// readPacked fills values with what packing.write wrote.
func readPacked(r *bitReader, values []int64) {
	var base int64
	code := r.bits(codeBits)
	if code != codeAround {
		base = r.signed()
	}
	switch code {
	case codeConstant:
		for i := range values {
			values[i] = base
		}
	case codeBounded:
		r.fillBounded(values, base, r.number())
	case codeAbove:
		r.fillGolomb(values, base, uint(r.atMost(63)))
	case codeAround:
		r.fillGolomb(values, 0, uint(r.atMost(63)))
		for i, value := range values {
			values[i] = unzigzag(uint64(value))
		}
	}
}
