package csvfile

import (
	"bytes"
	"errors"
	"io"
	"unicode"
)

// maxFooterRows is the most rows that a footer can have. More are given out as rows of the table.
const maxFooterRows = 30

// Reader gives out the rows of a file's table.
type Reader struct {
	// Header has the columns' names without their padding. It is nil if the file has no header.
	Header []string
	// IsFooter reports whether a row may belong to a footer. Such rows are left out if no other
	// row follows them. afterGap says that only such rows stand between this one and an empty row.
	// The default takes a note that follows an empty row, or that has no separator.
	IsFooter func(cells [][]byte, afterGap bool) bool
	// FooterLine is the line at which the footer begins, or 0. It is set when Read returns io.EOF.
	FooterLine int

	text   text
	split  *splitter
	width  int
	line   int
	held   []heldRow // rows that were read ahead, and proved to be no footer
	closer io.Closer
}

type heldRow struct {
	cells [][]byte
	line  int
	err   error
}

// Width is the number of columns.
func (r *Reader) Width() int { return r.width }

// Separator is the byte between cells.
func (r *Reader) Separator() byte { return r.split.separator }

// Line is the line, from 1, on which the row that Read last returned begins.
func (r *Reader) Line() int { return r.line }

// Close closes the file that Open opened. It was only read, so an error would change nothing.
func (r *Reader) Close() {
	if r.closer != nil {
		_ = r.closer.Close()
	}
}

// Read returns the next row as Width cells without padding or quotes. They are valid until the
// next call. The error is io.EOF after the last row, and otherwise an *Error.
func (r *Reader) Read() ([][]byte, error) {
	if len(r.held) > 0 {
		return r.release()
	}
	for afterGap := false; ; {
		line, err := r.text.next(r.split)
		cells := r.split.cells
		switch {
		case errors.Is(err, io.EOF):
			if len(r.held) > 0 {
				r.FooterLine, r.held = r.held[0].line, nil
			}
			return nil, io.EOF
		case err != nil:
			r.held = append(r.held, heldRow{line: line, err: err})
			return r.release()
		case len(cells[0]) == 0 && Filled(cells) == 0:
			afterGap = true
			continue
		case r.repeatsHeader(cells):
			continue
		}
		isFooter := len(r.held) < maxFooterRows && r.IsFooter(cells, afterGap)
		if !isFooter && len(r.held) == 0 {
			return r.fit(cells, line)
		}
		row := heldRow{line: line}
		for _, cell := range cells {
			row.cells = append(row.cells, bytes.Clone(cell))
		}
		if r.held = append(r.held, row); !isFooter {
			return r.release()
		}
	}
}

func (r *Reader) release() ([][]byte, error) {
	row := r.held[0]
	if r.held = r.held[1:]; row.err != nil {
		return nil, row.err
	}
	return r.fit(row.cells, row.line)
}

// fit gives a row the width of the table. Some programs leave out a row's last cells if they are empty.
func (r *Reader) fit(cells [][]byte, line int) ([][]byte, error) {
	r.line = line
	for len(cells) < r.width {
		cells = append(cells, nil)
	}
	if len(cells) > r.width && Filled(cells[r.width:]) > 0 {
		return cells[:r.width], &Error{line, ErrTooWide}
	}
	return cells[:r.width], nil
}

// repeatsHeader finds the header of a second file that was joined to the first.
func (r *Reader) repeatsHeader(cells [][]byte) bool {
	if len(cells) != len(r.Header) || len(cells) < 2 {
		return false
	}
	for i, name := range r.Header {
		if string(bytes.TrimPrefix(cells[i], []byte("\ufeff"))) != name {
			return false
		}
	}
	return true
}

func (r *Reader) isSetApart(cells [][]byte, afterGap bool) bool {
	return (afterGap || len(cells) == 1) && r.IsNote(cells, false)
}

// IsNote reports whether a row holds only one cell of prose, or a rule such as "---", in a table
// of several columns. If anyWord is set, a single word is prose too.
func (r *Reader) IsNote(cells [][]byte, anyWord bool) bool {
	if r.width < 2 || Filled(cells) != 1 {
		return false
	}
	note := bytes.Join(cells, nil)
	for _, separator := range []byte(separators) {
		if countDigits(note) > 0 && bytes.Count(note, []byte{separator}) >= r.width-1 {
			return false // a row of the table, with another separator or all in quotes
		}
	}
	if '0' <= note[0] && note[0] <= '9' {
		count, words, _ := bytes.Cut(note, []byte(" ")) // as in "12 rows", and not in a time that was cut short
		return countDigits(count) == len(count) && len(words) > 3 && countDigits(words) == 0
	}
	return anyWord || bytes.ContainsRune(note, ' ') || bytes.Contains(note, []byte("://")) ||
		!bytes.ContainsFunc(note, func(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) })
}

// Filled counts the cells that are not empty.
func Filled(cells [][]byte) (n int) {
	for _, cell := range cells {
		if len(cell) > 0 {
			n++
		}
	}
	return n
}
