package schema

import "math/bits"

// Mul returns d × e, which may be past the limits of a record's value.
func (d Decimal) Mul(e Decimal) Decimal {
	if d.wide == nil && e.wide == nil {
		// The magnitude of math.MinInt64 survives the conversion, though its negation overflows.
		high, low := bits.Mul64(uint64(max(d.coef, -d.coef)), uint64(max(e.coef, -e.coef)))
		if high == 0 && low < 1<<63 {
			return NewDecimal(d.coef*e.coef, d.exp+e.exp)
		}
	}
	product := d.wideAt(d.exp)
	return newWide(product.Mul(product, e.wideAt(e.exp)), d.exp+e.exp)
}
