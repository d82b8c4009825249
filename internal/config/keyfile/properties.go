package keyfile

import (
	"errors"
	"strconv"
	"strings"
	"unicode/utf16"
	"unicode/utf8"
)

const blanks = " \t\f"

const notASCIIWarning = `Spring Boot reads a properties file as ISO 8859-1, and so would count this key under another name. ` +
	`Write its letters as \u escapes.`

// parseProperties follows java.util.Properties. The library that reads Tallymeter's own
// configuration would misspell a key that is continued on the next line, or that has a character
// written as two \u escapes.
func parseProperties(text []byte, add func(Key) error) error {
	var joined strings.Builder
	number, first := 0, 0
	for line := range strings.SplitSeq(string(text)+"\n", "\n") {
		number++
		line = strings.TrimLeft(line, blanks)
		if joined.Len() == 0 {
			if line == "" || line[0] == '#' || line[0] == '!' {
				continue
			}
			first = number
		}
		if backslashes := len(line) - len(strings.TrimRight(line, `\`)); backslashes%2 == 1 {
			joined.WriteString(line[:len(line)-1])
			continue
		}
		if err := addProperty(joined.String()+line, add); err != nil {
			return atLine(first, err)
		}
		joined.Reset()
	}
	return nil
}

func addProperty(line string, add func(Key) error) error {
	name, value, err := cutKey(line)
	name = strings.TrimFunc(name, func(r rune) bool { return r <= ' ' }) // Spring drops even escaped spaces
	if err != nil || name == "" || selectsDocument(name) {
		return err
	}
	key := Key{Name: name}
	if strings.ContainsFunc(line[:len(line)-len(value)], func(r rune) bool { return r >= utf8.RuneSelf }) {
		key.Warning = notASCIIWarning
	}
	list, isList := strings.CutSuffix(name, "[]") // Spring's short form, as in hosts[]=a,b
	if !isList {
		return add(key)
	}
	for i := range 1 + strings.Count(value, ",") - strings.Count(value, `\,`) {
		key.Name = item(list, i)
		if err := add(key); err != nil {
			return err
		}
	}
	return nil
}

var escapes = map[rune]rune{'t': '\t', 'n': '\n', 'r': '\r', 'f': '\f'}

// cutKey returns the key of a line without its escapes, and the rest of the line.
func cutKey(line string) (name, rest string, err error) {
	var units []uint16
	for line != "" && !strings.ContainsAny(line[:1], blanks+"=:") {
		if strings.HasPrefix(line, `\u`) {
			unit, err := strconv.ParseUint(line[2:min(6, len(line))], 16, 16)
			if err != nil || len(line) < 6 {
				return "", "", errors.New(`\u needs four hexadecimal digits; write a backslash as \\`)
			}
			units, line = append(units, uint16(unit)), line[6:]
			continue
		}
		after, escaped := strings.CutPrefix(line, `\`)
		r, size := utf8.DecodeRuneInString(after)
		if escaped && escapes[r] != 0 {
			r = escapes[r]
		}
		units, line = utf16.AppendRune(units, r), after[size:]
	}
	return string(utf16.Decode(units)), line, nil
}
