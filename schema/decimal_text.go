package schema

import (
	"math"
	"math/big"
	"slices"
	"strconv"
)

// ParseDecimal reads a number such as "-0.5" or "1e-05" exactly. It has at most
// 38 significant digits and a magnitude from 10^-38 to 10^38, or is 0. White
// space around it is ignored. The error is a [*Rejection].
func ParseDecimal(s string) (Decimal, error) { return parseDecimal(s) }

// ParseDecimalBytes is [ParseDecimal] for bytes, which it neither copies nor keeps.
func ParseDecimalBytes(b []byte) (Decimal, error) { return parseDecimal(b) }

func parseDecimal[T text](input T) (Decimal, error) {
	s, negative := cutSign(trimSpace(input))
	var (
		coef         uint64 // right only while there are up to 19 digits
		digits       int    // from the first to the last that is not 0
		zeros        int    // after those
		exp, i       int
		point, valid bool
	)
	for ; i < len(s); i++ {
		c := s[i]
		if c == '.' && !point {
			point = true
			continue
		}
		if !isDigit(c) {
			break
		}
		valid = true
		if point {
			exp--
		}
		if c != '0' {
			for digits += zeros + 1; zeros > 0; zeros-- {
				coef *= 10
			}
			coef = coef*10 + uint64(c-'0')
		} else if digits > 0 {
			zeros++
		}
	}
	written, ok := parseExponent(s[i:])
	if !valid || !ok {
		return Decimal{}, reject(ReasonBadValue, "%s is not a decimal number such as 1234.5", quote(input))
	}
	if digits == 0 {
		return Decimal{}, nil
	}
	exp += written + zeros
	if err := checkDigits(digits, exp, coef == 1); err != nil {
		return Decimal{}, inField(quote(input), err)
	}
	if digits > 19 || coef > math.MaxInt64 {
		return parseWide(s[:i], negative, digits, exp), nil
	}
	if negative {
		return Decimal{coef: -int64(coef), exp: exp}, nil
	}
	return Decimal{coef: int64(coef), exp: exp}, nil
}

// parseExponent reads an exponent such as "e-5". An empty text gives 0. A huge exponent is
// capped, so that it cannot overflow but is still out of range.
func parseExponent[T text](s T) (int, bool) {
	if len(s) == 0 {
		return 0, true
	}
	if s[0] != 'e' && s[0] != 'E' {
		return 0, false
	}
	s, negative := cutSign(s[1:])
	exp := 0
	for i := range len(s) {
		if !isDigit(s[i]) {
			return 0, false
		}
		exp = min(exp*10+int(s[i]-'0'), 100_000_000)
	}
	if negative {
		exp = -exp
	}
	return exp, len(s) > 0
}

func parseWide[T text](mantissa T, negative bool, digits, exp int) Decimal {
	significant := make([]byte, 0, maxDigits)
	for i := 0; len(significant) < digits; i++ {
		if c := mantissa[i]; c != '.' && (c != '0' || len(significant) > 0) {
			significant = append(significant, c)
		}
	}
	coef, _ := new(big.Int).SetString(string(significant), 10)
	if negative {
		coef.Neg(coef)
	}
	return newWide(coef, exp)
}

// checkDigits applies the limits of a value to a coefficient with the given number of digits.
// isOne says that the coefficient is 1, the only one allowed at the largest magnitude.
func checkDigits(digits, exp int, isOne bool) error {
	if digits > maxDigits {
		return reject(ReasonBadValue, "%d significant digits, and the limit is %d", digits, maxDigits)
	}
	magnitude := digits - 1 + exp
	if magnitude < -maxDigits || magnitude > maxDigits || magnitude == maxDigits && (digits > 1 || !isOne) {
		return reject(ReasonBadValue, "the magnitude is outside 1e-%d to 1e%d", maxDigits, maxDigits)
	}
	return nil
}

// checkLimits applies the limits of ParseDecimal to a value that was made in another way.
func (d Decimal) checkLimits() error {
	if d.wide == nil && d.exp >= -maxDigits && d.exp <= maxDigits-19 {
		return nil
	}
	digits, _ := cutSign(d.appendCoefficient(nil))
	return checkDigits(len(digits), d.exp, digits[0] == '1')
}

func (d Decimal) appendCoefficient(b []byte) []byte {
	if d.wide != nil {
		return d.wide.Append(b, 10)
	}
	return strconv.AppendInt(b, d.coef, 10)
}

// AppendText appends the number with no exponent and no trailing zeros. It never fails.
func (d Decimal) AppendText(b []byte) ([]byte, error) {
	if d.wide == nil && -maxShortPlaces <= d.exp && d.exp < 0 {
		return d.appendFraction(b), nil
	}
	first := len(b)
	if d.Sign() < 0 {
		first++
	}
	b = d.appendCoefficient(b)
	for range d.exp {
		b = append(b, '0')
	}
	if d.exp >= 0 {
		return b, nil
	}
	for len(b)-first <= -d.exp {
		b = slices.Insert(b, first, '0')
	}
	return slices.Insert(b, len(b)+d.exp, '.'), nil
}

const maxShortPlaces = 20

// appendFraction is AppendText for the usual reading, which has up to maxShortPlaces places and
// fits an int64. It writes the digits from the last to the first, and so never moves one.
func (d Decimal) appendFraction(b []byte) []byte {
	var text [len("-0.") + maxShortPlaces]byte
	rest, at := uint64(d.coef), len(text)
	if d.coef < 0 {
		rest = -rest
	}
	for point := at + d.exp; rest > 0 || at >= point-1; rest /= 10 {
		if at == point {
			at--
			text[at] = '.'
		}
		at--
		text[at] = '0' + byte(rest%10)
	}
	if d.coef < 0 {
		at--
		text[at] = '-'
	}
	return append(b, text[at:]...)
}

// String returns the text of AppendText.
func (d Decimal) String() string {
	b, _ := d.AppendText(make([]byte, 0, 32))
	return string(b)
}

// MarshalJSON writes the text of AppendText as a JSON number.
func (d Decimal) MarshalJSON() ([]byte, error) { return d.AppendText(nil) }

func isDigit(c byte) bool { return c-'0' <= 9 }

func isSpace(c byte) bool { return c == ' ' || c == '\n' || c == '\r' || c == '\t' }

func trimSpace[T text](s T) T {
	for len(s) > 0 && isSpace(s[0]) {
		s = s[1:]
	}
	for len(s) > 0 && isSpace(s[len(s)-1]) {
		s = s[:len(s)-1]
	}
	return s
}

func cutSign[T text](s T) (rest T, negative bool) {
	if len(s) > 0 && (s[0] == '-' || s[0] == '+') {
		return s[1:], s[0] == '-'
	}
	return s, false
}
