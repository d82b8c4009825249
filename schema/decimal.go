package schema

import (
	"cmp"
	"math"
	"math/big"
	"strconv"
)

// Decimal is an exact, immutable decimal number. The zero value is 0. Compare
// with Cmp, not ==. Nothing allocates while coefficients fit an int64.
type Decimal struct {
	// The value is the coefficient times 10^exp. The coefficient has no
	// trailing zeros, and is in wide only when it does not fit coef.
	coef int64
	exp  int
	wide *big.Int
}

// NewDecimal returns coef × 10^exp.
func NewDecimal(coef int64, exp int) Decimal {
	if coef == 0 {
		return Decimal{}
	}
	for coef%10 == 0 {
		coef /= 10
		exp++
	}
	return Decimal{coef: coef, exp: exp}
}

// newWide returns coef × 10^exp. The caller must not use coef afterwards.
func newWide(coef *big.Int, exp int) Decimal {
	ten := big.NewInt(10)
	for !coef.IsInt64() {
		tenth, rest := new(big.Int).QuoRem(coef, ten, new(big.Int))
		if rest.Sign() != 0 {
			return Decimal{wide: coef, exp: exp}
		}
		coef = tenth
		exp++
	}
	return NewDecimal(coef.Int64(), exp)
}

// Parts returns the value as coef × 10^exp, with no trailing zeros in coef.
// If coef would not fit an int64, ok is false.
func (d Decimal) Parts() (coef int64, exp int, ok bool) { return d.coef, d.exp, d.wide == nil }

// Sign returns -1, 0 or 1.
func (d Decimal) Sign() int {
	if d.wide != nil {
		return d.wide.Sign()
	}
	return cmp.Compare(d.coef, 0)
}

// Cmp returns -1, 0 or 1 as d is less than, equal to or greater than e.
func (d Decimal) Cmp(e Decimal) int {
	if a, b, _, ok := align(d, e); ok {
		return cmp.Compare(a, b)
	}
	return d.Sub(e).Sign()
}

// Add returns d + e, which may be past the limits of a record's value.
func (d Decimal) Add(e Decimal) Decimal {
	if a, b, exp, ok := align(d, e); ok && (a+b > a) == (b > 0) {
		return NewDecimal(a+b, exp)
	}
	exp := min(d.exp, e.exp)
	sum := d.wideAt(exp)
	return newWide(sum.Add(sum, e.wideAt(exp)), exp)
}

// Sub returns d - e.
func (d Decimal) Sub(e Decimal) Decimal {
	if e.wide == nil && e.coef != math.MinInt64 {
		return d.Add(Decimal{coef: -e.coef, exp: e.exp})
	}
	coef := e.wideAt(e.exp)
	return d.Add(newWide(coef.Neg(coef), e.exp))
}

// Div returns d / n, rounded half-even to a number of places. It panics if n is 0.
func (d Decimal) Div(n int64, places int) Decimal {
	// At the lower of the two exponents both sides are whole numbers.
	exp := min(d.exp, -places)
	if a, b, _, ok := align(d, Decimal{coef: n, exp: -places}); ok && b > 0 {
		quotient, rest := a/b, max(a%b, -(a%b))
		if rest > b-rest || rest == b-rest && quotient%2 != 0 {
			quotient += int64(d.Sign())
		}
		return NewDecimal(quotient, -places)
	}
	divisor := Decimal{coef: n, exp: -places}.wideAt(exp)
	quotient, rest := new(big.Int).QuoRem(d.wideAt(exp), divisor, new(big.Int))
	if half := rest.Lsh(rest, 1).CmpAbs(divisor); half > 0 || half == 0 && quotient.Bit(0) == 1 {
		quotient.Add(quotient, big.NewInt(int64(d.Sign()*divisor.Sign())))
	}
	return newWide(quotient, -places)
}

// Float64 returns the nearest float64.
func (d Decimal) Float64() float64 {
	f, _ := strconv.ParseFloat(d.String(), 64) // out of range gives an infinity
	return f
}

// align returns both coefficients at a common exponent, if they fit an int64 there.
func align(d, e Decimal) (a, b int64, exp int, ok bool) {
	if d.wide != nil || e.wide != nil {
		return 0, 0, 0, false
	}
	if d.exp > e.exp {
		a, ok = scale(d.coef, d.exp-e.exp)
		return a, e.coef, e.exp, ok
	}
	b, ok = scale(e.coef, e.exp-d.exp)
	return d.coef, b, d.exp, ok
}

func scale(coef int64, places int) (int64, bool) {
	for ; places > 0 && coef != 0; places-- {
		if coef > math.MaxInt64/10 || coef < math.MinInt64/10 {
			return 0, false
		}
		coef *= 10
	}
	return coef, true
}

// wideAt returns the coefficient that d has when it is written with the exponent exp, which
// must be at most d.exp. The caller may change the result.
func (d Decimal) wideAt(exp int) *big.Int {
	coef := d.wide
	if coef == nil {
		coef = big.NewInt(d.coef)
	}
	power := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(d.exp-exp)), nil)
	return power.Mul(power, coef)
}
