package setting

import "strings"

// Matches reports whether a pattern matches the whole of a text. In a pattern, * matches any
// run of characters, and nothing else is special.
func Matches(pattern, text string) bool {
	part, pattern, more := strings.Cut(pattern, "*")
	if !more {
		return text == part
	}
	text, found := strings.CutPrefix(text, part)
	for found {
		if part, pattern, more = strings.Cut(pattern, "*"); !more {
			return strings.HasSuffix(text, part)
		}
		_, text, found = strings.Cut(text, part)
	}
	return false
}
