// Package csvfile reads the table in a CSV file, as people and spreadsheets save it. It finds
// the separator and the header, and leaves out titles, empty rows and footers. It streams, and
// knows nothing of records.
package csvfile

import (
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/htmlindex"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxRowBytes is the limit for one row, as UTF-8.
const MaxRowBytes = 1 << 20

// Options says what is known of a file before it is read.
type Options struct {
	// Encoding is any name that browsers know. The default is UTF-8, and a byte-order mark wins.
	Encoding string
	// Names are columns that the header may have. The header is the row near the top that has
	// the most of them. If no row has any, it is the widest row of words above the first values.
	Names []string
}

// The causes that a caller may want to add advice to. An *Error wraps them.
var (
	// ErrEncoding says that the file is not text in the encoding that was named.
	ErrEncoding = errors.New("is not text in the encoding")
	// ErrTooWide comes with the row's cells, and reading can go on after it.
	ErrTooWide = errors.New("has more cells than the header, so a separator inside a cell is probably not quoted")
)

// ErrEmpty says that a file has no rows, and not even a header.
var ErrEmpty = errors.New("the file is empty, as after a failed export")

// Error is a fault in the file's text.
type Error struct {
	Line int
	Err  error
}

func (e *Error) Error() string { return fmt.Sprintf("line %d: %v", e.Line, e.Err) }
func (e *Error) Unwrap() error { return e.Err }

// CheckEncoding returns an error if Options.Encoding cannot be name.
func CheckEncoding(name string) error {
	_, err := newDecoder(name)
	return err
}

// newDecoder returns transform.Nop for UTF-8, so that invalid bytes are still there to be found.
func newDecoder(name string) (transform.Transformer, error) {
	encoding, err := htmlindex.Get(cmp.Or(name, "utf-8"))
	if err != nil {
		return nil, fmt.Errorf("%q is not an encoding that browsers know, such as utf-8, utf-16le, windows-1252 or gbk", name)
	}
	if encoding == unicode.UTF8 {
		return transform.Nop, nil
	}
	return encoding.NewDecoder(), nil
}

// Open reads a file up to its first row. A file whose name ends in .gz is decompressed.
// Errors do not name the file. The caller closes the Reader.
func Open(path string, options Options) (*Reader, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	return NewFileReader(file, path, options)
}

// NewFileReader is NewReader for the bytes of a file, which it decompresses if name ends in .gz.
// It closes content if it fails, and otherwise the Reader's Close does.
func NewFileReader(content io.ReadCloser, name string, options Options) (*Reader, error) {
	r, err := newUnpackingReader(content, name, options)
	if err != nil {
		_ = content.Close() // it was only read
		return nil, err
	}
	r.closer = content
	return r, nil
}

func newUnpackingReader(content io.Reader, name string, options Options) (*Reader, error) {
	if !strings.EqualFold(filepath.Ext(name), ".gz") {
		return NewReader(content, options)
	}
	plain, err := gzip.NewReader(content)
	if errors.Is(err, io.EOF) {
		return nil, ErrEmpty
	} else if err != nil {
		return nil, err
	}
	return NewReader(plain, options)
}

// NewReader reads content up to its first row.
func NewReader(content io.Reader, options Options) (*Reader, error) {
	decoder, err := newDecoder(options.Encoding)
	if err != nil {
		return nil, err
	}
	r := &Reader{text: text{
		source: transform.NewReader(content, unicode.BOMOverride(decoder)), nextLine: 1,
		encoding: cmp.Or(options.Encoding, "UTF-8"), converted: decoder != transform.Nop,
	}}
	r.IsFooter = r.isSetApart
	return r, r.findHeader(options.Names)
}

// text is a window on the decoded file.
type text struct {
	source    io.Reader
	encoding  string
	converted bool // the decoder puts U+FFFD for bytes that it cannot read

	buffer   []byte
	unread   []byte // the end of buffer
	final    bool   // nothing follows unread
	err      error  // why the source ended early
	nextLine int
}

// fill reads on until unread holds at least size bytes, or the source ends.
func (t *text) fill(size int) {
	if cap(t.buffer) < size {
		t.buffer = make([]byte, size)
	}
	n := copy(t.buffer, t.unread)
	for n < size && t.err == nil && !t.final {
		more, err := t.source.Read(t.buffer[n:])
		n, t.final = n+more, errors.Is(err, io.EOF)
		if !t.final {
			t.err = err
		}
	}
	t.unread = t.buffer[:n]
}

// next splits the next row, and returns the line on which it begins.
func (t *text) next(s *splitter) (line int, err error) {
	for {
		if len(t.unread) == 0 && t.final {
			return t.nextLine, io.EOF
		}
		n, err := s.split(t.unread, t.final)
		switch {
		case n > MaxRowBytes:
			err = fmt.Errorf("the row is longer than %d MiB, which is the limit; a quote may have been left open", MaxRowBytes>>20)
		case err == nil:
			if !s.ascii {
				err = t.checkEncoding(t.unread[:n])
			}
		case errors.Is(err, errIncomplete) && t.err != nil:
			err = fmt.Errorf("reading stopped: %w", t.err)
		case errors.Is(err, errIncomplete):
			t.fill(max(len(t.buffer), 2*len(t.unread)))
			continue
		}
		if line = t.nextLine; err != nil {
			return line, &Error{line, err}
		}
		t.unread, t.nextLine = t.unread[n:], line+s.lines
		return line, nil
	}
}

func (t *text) checkEncoding(row []byte) error {
	if !utf8.Valid(row) || t.converted && bytes.ContainsRune(row, utf8.RuneError) {
		return fmt.Errorf("%w %s", ErrEncoding, t.encoding)
	}
	return nil
}
