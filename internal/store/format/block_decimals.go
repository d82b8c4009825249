package format

import (
	"math"

	"github.com/tallymeter/tallymeter/schema"
)

// With an exponent in this range, every int64 coefficient is within the schema's limits. A
// value that has another exponent or a wider coefficient is stored as text, and parsed again.
const (
	minExponent  = -38
	maxExponent  = 19
	textExponent = maxExponent + 1 // marks an exception that is text
)

// powersOfTen are all those that fit an int64, and scalable[i] is the largest coefficient that
// may be multiplied by powersOfTen[i].
var powersOfTen, scalable = func() (powers, limits [19]int64) {
	for i, power := 0, int64(1); i < len(powers); i, power = i+1, power*10 {
		powers[i], limits[i] = power, math.MaxInt64/power
	}
	return powers, limits
}()

// writeDecimals writes values as a column of integers with one exponent. A value that is no
// such integer is an exception: the column holds an integer near it, and a correction follows.
func writeDecimals(w *bitWriter, values []schema.Decimal) {
	if len(values) == 0 {
		return
	}
	var integers [frameEntries]int64
	exceptions := make([]int, 0, frameEntries)
	common := commonExponent(values)
	for i := range values {
		coef, exp, ok := values[i].Parts()
		if up := uint(exp - common); ok && exp <= maxExponent && up < uint(len(scalable)) && -scalable[up] <= coef && coef <= scalable[up] {
			integers[i] = coef * powersOfTen[up]
			continue
		}
		if ok && coef == 0 {
			continue
		}
		exceptions = append(exceptions, i)
		if ratio := exceptionRatio(common, exp); ok && ratio != 0 {
			integers[i] = coef/ratio + coef%ratio*2/ratio
		} else if i > 0 {
			integers[i] = integers[i-1]
		}
	}
	writeExponent(w, common)
	writeColumn(w, integers[:len(values)])

	w.number(uint64(len(exceptions)))
	next, previous := 0, common
	for _, i := range exceptions {
		w.bounded(uint64(i-next), uint64(len(values)-1-next))
		coef, exp, ok := values[i].Parts()
		if !ok || exp < minExponent || exp > maxExponent {
			exp = textExponent
		}
		if w.flag(exp != previous); exp != previous {
			writeExponent(w, exp)
		}
		if exp == textExponent {
			writeDecimalText(w, values[i])
		} else {
			w.signed(coef - integers[i]*exceptionRatio(common, exp))
		}
		next, previous = i+1, exp
	}
}

func writeDecimalText(w *bitWriter, d schema.Decimal) {
	text := d.String()
	if _, err := schema.ParseDecimal(text); err != nil {
		panic("format: a value in a block is past the schema's limits: " + err.Error())
	}
	w.sized(text)
}

// commonExponent returns the exponent that wastes the fewest bits. A value with a higher one
// is padded with zeros, and a value with a lower one becomes an exception.
func commonExponent(values []schema.Decimal) int {
	const bitsPerZero, bitsPerException = 3, 16
	var counts [maxExponent - minExponent + 1]int
	low, high := len(counts), -1
	for i := range values {
		if coef, exp, ok := values[i].Parts(); ok && coef != 0 && exp >= minExponent && exp <= maxExponent {
			counts[exp-minExponent]++
			low, high = min(low, exp-minExponent), max(high, exp-minExponent)
		}
	}
	best, least, below := 0, math.MaxInt, 0
	for candidate := low; candidate <= high; candidate++ {
		waste := below * bitsPerException
		for zeros, count := range counts[candidate : high+1] {
			waste += count * zeros * bitsPerZero
		}
		if waste < least {
			best, least = candidate+minExponent, waste
		}
		below += counts[candidate]
	}
	return best
}

// exceptionRatio converts an integer of the column to an exception's exponent. It is 0 if the
// integer says nothing about the exception, whose correction is then its whole coefficient.
func exceptionRatio(common, exp int) int64 {
	if down := common - exp; down > 0 && down < len(powersOfTen) {
		return powersOfTen[down]
	}
	return 0
}

func writeExponent(w *bitWriter, exp int) {
	w.bounded(uint64(exp-minExponent), textExponent-minExponent)
}

func readExponent(r *bitReader) int { return int(r.bounded(textExponent-minExponent)) + minExponent }

// decimalColumn is what writeDecimals wrote. A value is its integer times ten to exp, unless it
// is an exception.
type decimalColumn struct {
	integers   []int64
	exp        int
	exceptions []exception // by rising index
	space      [frameEntries]int64
}

type exception struct {
	index int
	value schema.Decimal
}

// read reads count values.
func (c *decimalColumn) read(r *bitReader, count int) {
	c.integers, c.exceptions = c.space[:count], c.exceptions[:0]
	if count == 0 {
		return
	}
	if c.exp = readExponent(r); c.exp == textExponent {
		r.fail()
	}
	readColumn(r, c.integers)

	next, exp := 0, c.exp
	for range r.atMost(uint64(count)) {
		if next == count {
			r.fail()
			return
		}
		e := exception{index: next + int(r.bounded(uint64(count-1-next)))}
		if r.flag() {
			exp = readExponent(r)
		}
		if exp == textExponent {
			var err error
			if e.value, err = schema.ParseDecimal(string(r.sized())); err != nil {
				r.fail()
				return
			}
		} else {
			e.value = schema.NewDecimal(c.integers[e.index]*exceptionRatio(c.exp, exp)+r.signed(), exp)
		}
		c.exceptions, next = append(c.exceptions, e), e.index+1
	}
}

// decimalCursor reads the values of a column at rising indexes.
type decimalCursor struct {
	column *decimalColumn
	passed int // the number of exceptions at lower indexes
}

func (c *decimalCursor) at(index int) schema.Decimal {
	for ; c.passed < len(c.column.exceptions); c.passed++ {
		if e := &c.column.exceptions[c.passed]; e.index == index {
			return e.value
		} else if e.index > index {
			break
		}
	}
	return schema.NewDecimal(c.column.integers[index], c.column.exp)
}
