package meters

import (
	"bytes"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/unicode/norm"

	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

// Text looks for one text in many, in any letter case and with or without accents. It is not safe
// for concurrent use.
type Text struct{ wanted, buffer []byte }

// NewText ignores the spaces around a text. The empty text is a part of every other.
func NewText(text string) *Text { return &Text{wanted: appendFolded(nil, strings.TrimSpace(text))} }

// IsIn reports whether the text is a part of one of some others.
func (t *Text) IsIn(others ...string) bool {
	t.buffer = appendFolded(t.buffer[:0], others...)
	return bytes.Contains(t.buffer, t.wanted)
}

// EntriesWith returns, in the order of series, the catalog's entries that have a text in one of
// their names or labels.
func (f Fleet) EntriesWith(t *Text) (found []*consumption.Entry) {
	entries, wanted := f.Catalog().Entries, string(t.wanted)
	for i, folded := range f.folded {
		if strings.Contains(folded, wanted) {
			found = append(found, &entries[i])
		}
	}
	return found
}

// foldEntries prepares a catalog for EntriesWith, which runs for each letter that a person types.
func foldEntries(entries []consumption.Entry) []string {
	var text []byte
	folded := make([]string, len(entries))
	for i, e := range entries {
		text = appendFolded(text[:0], e.Site, e.Meter, e.Address)
		for _, value := range e.Labels {
			text = appendFolded(append(text, textSeparator), value)
		}
		folded[i] = string(text)
	}
	return folded
}

// textSeparator does not occur in UTF-8, so no match can run from one text into the next.
const textSeparator = 0xFF

// These bound the combining accents of the Latin, Greek and Cyrillic scripts.
const firstAccent, lastAccent = '\u0300', '\u036F'

// appendFolded joins texts, and gives all cases of a letter one spelling, also where it has three, as Σ does.
// It drops accents, and spells no-break spaces and full-width letters as plain ones.
func appendFolded(dst []byte, texts ...string) []byte {
	for i, text := range texts {
		if i > 0 {
			dst = append(dst, textSeparator)
		}
		for _, r := range norm.NFKD.String(text) {
			switch {
			case 'A' <= r && r <= 'Z':
				dst = append(dst, byte(r-'A'+'a'))
			case r < utf8.RuneSelf:
				dst = append(dst, byte(r))
			case firstAccent <= r && r <= lastAccent:
			default:
				dst = utf8.AppendRune(dst, unicode.ToLower(unicode.ToUpper(r)))
			}
		}
	}
	return dst
}
