package csvfile

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"
)

const (
	// The header is looked for in this much of the file's beginning.
	topBytes, topRows = 64 << 10, 60
	// separators are in the order in which they win a tie. A comma is last, since it is also a decimal mark.
	separators = "\t;|,"
)

// topRow is a row near the top of a file.
type topRow struct {
	cells     []string
	filled    int
	hasValue  bool // a cell looks like a number or a time
	end, line int  // where the next row begins, in bytes and in lines
}

// layout is how the top of a file reads with one separator.
type layout struct {
	separator byte
	rows      []topRow
	header    int // an index in rows, or -1
	named     int // how many of the wanted names the header has
	regular   int // how many rows have the commonest number of cells, unless that is 1
}

// findHeader chooses the separator, and reads up to the end of the header.
func (r *Reader) findHeader(names []string) error {
	t := &r.text
	t.fill(topBytes)
	for !t.final && t.err == nil && len(t.unread) <= 2*MaxRowBytes && bytes.Count(t.unread, []byte("\n"))+bytes.Count(t.unread, []byte("\r")) < 4 {
		t.fill(2 * len(t.unread))
	}
	first := bytes.TrimSpace(t.unread)
	if end := bytes.IndexAny(first, "\r\n"); end >= 0 {
		first = first[:end]
	}
	switch {
	case len(first) == 0 && t.final:
		return ErrEmpty
	case bytes.IndexByte(first, 0) >= 0:
		return &Error{1, fmt.Errorf("%w %s: it has zero bytes, as a workbook, an archive or UTF-16 has", ErrEncoding, t.encoding)}
	}
	candidates, skip := separators, 0
	if named, ok := bytes.CutPrefix(bytes.TrimLeft(t.unread, `"`), []byte("sep=")); ok && len(named) > 0 && named[0] < 0x80 && !strings.Contains("\"\r\n ", string(named[:1])) {
		candidates, skip = string(named[:1]), 1
	}
	var best layout
	for i, separator := range []byte(candidates) {
		l := readLayout(t, separator, skip, names)
		if i == 0 || l.named > best.named || l.named == best.named && l.regular > best.regular {
			best = l
		}
	}
	if best.regular == 0 && len(candidates) > 1 && best.named <= 1 {
		best = readLayout(t, ',', skip, names)
	}
	r.split = newSplitter(best.separator)
	last := skip - 1
	if best.header >= 0 {
		r.Header, last = best.rows[best.header].cells, best.header
	}
	if last >= 0 && last < len(best.rows) {
		if err := t.checkEncoding(t.unread[:best.rows[last].end]); err != nil {
			return &Error{best.rows[last].line, err}
		}
		t.unread, t.nextLine = t.unread[best.rows[last].end:], best.rows[last].line+1
	}
	if r.width = len(r.Header); best.header < 0 {
		r.width, _ = commonest(best.rows, func(row topRow) int { return len(row.cells) })
	}
	return nil
}

// readLayout looks for the header among the rows after the first skip.
func readLayout(t *text, separator byte, skip int, names []string) layout {
	l, s := layout{separator: separator, header: -1}, newSplitter(separator)
	for at, line := 0, 0; at < len(t.unread) && len(l.rows) < topRows; {
		n, err := s.split(t.unread[at:], t.final)
		if errors.Is(err, errIncomplete) || n > MaxRowBytes {
			break
		} else if err != nil { // a title may hold any quotes
			s.cells, s.lines = nil, 1
			if n = bytes.IndexByte(t.unread[at:], '\n') + 1; n == 0 {
				break
			}
		}
		at, line = at+n, line+s.lines
		row := topRow{end: at, line: line, filled: Filled(s.cells), hasValue: slices.ContainsFunc(s.cells, IsValue)}
		for _, cell := range s.cells {
			row.cells = append(row.cells, string(cell))
		}
		l.rows = append(l.rows, row)
	}
	rows := l.rows[min(skip, len(l.rows)):]
	if width, count := commonest(rows, func(row topRow) int { return len(row.cells) }); width > 1 {
		l.regular = count
	}
	wanted := map[string]bool{}
	for _, name := range names {
		wanted[fold(name)] = true
	}
	for i, row := range rows {
		found := map[string]bool{}
		for _, cell := range row.cells {
			if name := fold(cell); wanted[name] {
				found[name] = true
			}
		}
		// "Meter,12345" above a table is no header, although it has one of the names.
		if len(found) > l.named || len(found) > 0 && len(found) == l.named && l.rows[l.header].hasValue && !row.hasValue {
			l.header, l.named = skip+i, len(found)
		}
	}
	if l.header < 0 {
		if i := widestWords(rows); i >= 0 {
			l.header = skip + i
		}
	}
	return l
}

// widestWords returns the fullest row of words above the first full row of values, or -1.
func widestWords(rows []topRow) int {
	full, _ := commonest(rows, func(row topRow) int { return row.filled })
	widest := -1
	for i, row := range rows {
		if row.hasValue && row.filled >= full && (widest < 0 || row.filled >= min(rows[widest].filled, 2)) {
			break
		}
		if !row.hasValue && row.filled >= min(full, 2) && row.filled > 0 && (widest < 0 || row.filled > rows[widest].filled) {
			widest = i
		}
	}
	return widest
}

// commonest returns the size that the most rows with text have, and how many have it. A size
// of 1, as of a title, wins only if there is no other. Otherwise the larger size wins a tie.
func commonest(rows []topRow, sizeOf func(topRow) int) (size, count int) {
	counts := map[int]int{}
	for _, row := range rows {
		if row.filled > 0 {
			counts[sizeOf(row)]++
		}
	}
	if len(counts) > 1 {
		delete(counts, 1)
	}
	for s, c := range counts {
		if c > count || c == count && s > size {
			size, count = s, c
		}
	}
	return size, count
}

// IsValue reports whether a cell looks like a number or a time, and not like a column's name.
func IsValue(cell []byte) bool {
	cell = bytes.TrimLeft(cell, "+-.")
	return len(cell) > 0 && '0' <= cell[0] && cell[0] <= '9' && (len(bytes.Trim(cell, "0123456789")) == 0 || countDigits(cell) > 1)
}

func countDigits(cell []byte) (n int) {
	for _, c := range cell {
		if '0' <= c && c <= '9' {
			n++
		}
	}
	return n
}

// fold returns a name in the form in which names are compared.
func fold(name string) string {
	return strings.ToLower(norm.NFC.String(strings.Join(strings.Fields(strings.TrimPrefix(name, "\ufeff")), " ")))
}

// Column returns the index of the column that has this name, in any letter case and with any
// padding. It returns -1 if there is none, and an error if there are two.
func (r *Reader) Column(name string) (int, error) {
	found := -1
	for i, heading := range r.Header {
		if fold(heading) != fold(name) {
			continue
		}
		if found >= 0 {
			return -1, fmt.Errorf("the header has %q twice, as the columns %d and %d", name, found+1, i+1)
		}
		found = i
	}
	return found, nil
}
