package schema

import (
	"bytes"
	"strings"
)

// ParseNumber reads a number whose decimal mark is "." or ",". The other mark, a space or an
// apostrophe may group its thousands. With no mark it is [ParseDecimalBytes].
func ParseNumber(text []byte, mark string) (Decimal, error) {
	if mark == "" {
		return parseDecimal(text)
	}
	var buffer [48]byte
	rest, negative := cutSign(trimSpace(text))
	plain := buffer[:0]
	if negative {
		plain = append(plain, '-')
	}
	first := countDigits(rest)
	mayGroup := first >= 1 && first <= 3 && rest[0] != '0'
	plain, rest = append(plain, rest[:first]...), rest[first:]
	if separator := groupSeparator(rest, mark); mayGroup && separator != "" {
		for strings.HasPrefix(stringOf(rest), separator) && countDigits(rest[len(separator):]) == 3 {
			rest = rest[len(separator):]
			plain, rest = append(plain, rest[:3]...), rest[3:]
		}
	}
	hasMark := len(rest) > 0 && rest[0] == mark[0]
	if hasMark {
		plain, rest = append(plain, '.'), rest[1:]
	}
	if hasMark || len(rest) == 0 || rest[0] == 'e' || rest[0] == 'E' {
		if number, err := parseDecimal(append(plain, rest...)); err == nil {
			return number, nil
		}
	}
	return Decimal{}, reject(ReasonBadValue, "%s is not a number of up to %d digits such as 1234%s5, as the setting decimal is %q", quote(text), maxDigits, mark, mark)
}

// groupSeparator returns the separator of thousands with which text begins, or "".
func groupSeparator(text []byte, mark string) string {
	if len(text) == 0 || text[0] == mark[0] {
		return ""
	}
	for _, separator := range [...]string{".", ",", " ", "'", "\u00a0", "\u202f", "’"} {
		if strings.HasPrefix(stringOf(text), separator) {
			return separator
		}
	}
	return ""
}

func countDigits[T text](s T) (n int) {
	for n < len(s) && isDigit(s[n]) {
		n++
	}
	return n
}

// IsBlank reports whether a cell of a file says that there is no number: it is empty, "-",
// "NaN" or "N/A".
func IsBlank(text []byte) bool {
	switch text = trimSpace(text); len(text) {
	case 0:
		return true
	case 1:
		return text[0] == '-'
	case 3:
		return bytes.EqualFold(text, []byte("NaN")) || bytes.EqualFold(text, []byte("N/A"))
	}
	return false
}
