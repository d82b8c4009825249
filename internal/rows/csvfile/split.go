package csvfile

import (
	"bytes"
	"errors"
	"unicode/utf8"
)

// Rows are split here and not by encoding/csv, which accepts ="0123" only with LazyQuotes.
// That option lets a quote which is never closed swallow the rows after it, with no error.

var (
	errIncomplete = errors.New("the text ends inside the row")
	errOpenQuote  = errors.New("a quote is opened and never closed")
	errAfterQuote = errors.New(`text follows a closing quote; a quote inside a quoted cell is written as ""`)
)

// splitter cuts text into rows of cells. A line ends with LF, CRLF or CR.
type splitter struct {
	separator byte
	ends      [256]bool // the bytes that end a cell

	cells  [][]byte
	lines  int  // how many lines the row has
	ascii  bool // the row is certainly ASCII
	quoted []byte
}

func newSplitter(separator byte) *splitter {
	s := &splitter{separator: separator}
	s.ends[separator], s.ends['\n'], s.ends['\r'] = true, true, true
	return s
}

// split reads the first row of text into s.cells, and returns its length with the line's end.
// It returns errIncomplete if the row may go on and final is false.
func (s *splitter) split(text []byte, final bool) (at int, err error) {
	s.cells, s.quoted, s.lines, s.ascii = s.cells[:0], s.quoted[:0], 1, true
	for {
		at = s.skipSpaces(text, at)
		start, bits := at, byte(0)
		for at < len(text) && !s.ends[text[at]] {
			bits |= text[at]
			at++
		}
		cell := text[start:at:at]
		switch {
		case len(cell) == 0:
		case cell[0] == '"' || cell[0] == '=' && len(cell) > 1 && cell[1] == '"':
			if cell, at, err = s.unquote(text, start, final); err != nil {
				return at, err
			}
			s.ascii = false
		case bits >= utf8.RuneSelf:
			cell, s.ascii = bytes.TrimSpace(cell), false
		case cell[len(cell)-1] <= ' ':
			cell = bytes.TrimSpace(cell)
		}
		s.cells = append(s.cells, cell)
		switch {
		case at == len(text) && final:
			return at, nil
		case at == len(text), text[at] == '\r' && at+1 == len(text) && !final:
			return at, errIncomplete
		case text[at] == s.separator:
			at++
		case text[at] == '\r' && at+1 < len(text) && text[at+1] == '\n':
			return at + 2, nil
		default:
			return at + 1, nil
		}
	}
}

func (s *splitter) skipSpaces(text []byte, at int) int {
	for at < len(text) && (text[at] == ' ' || text[at] == '\t' && s.separator != '\t') {
		at++
	}
	return at
}

// unquote reads the cell at text[at:], which begins with a quote or with =". It returns
// the place of the byte that ends the cell.
func (s *splitter) unquote(text []byte, at int, final bool) (cell []byte, end int, err error) {
	isFormula, start := text[at] == '=', len(s.quoted)
	if isFormula {
		at++
	}
	for at++; ; at++ {
		n := bytes.IndexByte(text[at:], '"')
		if n < 0 && final {
			return nil, len(text), errOpenQuote
		} else if n < 0 {
			return nil, len(text), errIncomplete
		}
		s.quoted, at = append(s.quoted, text[at:at+n]...), at+n+1
		if at == len(text) || text[at] != '"' {
			break
		}
		s.quoted = append(s.quoted, '"')
	}
	if at = s.skipSpaces(text, at); at < len(text) && !s.ends[text[at]] {
		return nil, at, errAfterQuote
	}
	if bytes.IndexByte(s.quoted[start:], '\r') >= 0 {
		// A line break in a cell is the same text, whichever system saved the file.
		breaks := bytes.ReplaceAll(s.quoted[start:], []byte("\r\n"), []byte("\n"))
		s.quoted = append(s.quoted[:start], bytes.ReplaceAll(breaks, []byte("\r"), []byte("\n"))...)
	}
	cell = s.quoted[start:len(s.quoted):len(s.quoted)]
	s.lines += bytes.Count(cell, []byte("\n"))
	if isFormula {
		return cell, at, nil
	}
	cell = bytes.TrimSpace(cell)
	if n := len(cell); n >= len(`=""`) && cell[0] == '=' && cell[1] == '"' && bytes.IndexByte(cell[2:], '"') == n-3 {
		cell = cell[2 : n-1 : n-1]
	}
	return cell, at, nil
}
