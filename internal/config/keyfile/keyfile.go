// Package keyfile lists the keys that YAML, properties, JSON and CSV files define, for catalogs.
// It returns every key of a file or an error, never a part. Values may be secrets, so it keeps
// none, and no error quotes one.
package keyfile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/schema"
)

// maxFileSize bounds memory, since a file is read whole.
const maxFileSize = 8 * setting.MiB

// Key is one definition of a key. A file may define a key several times.
type Key struct {
	Name string
	// Created and Group are cells of a CSV file, and are otherwise empty.
	Created, Group string
	// Warning is a sentence on why the key may be needed although no use has its name, or is empty.
	Warning string
}

// A parser calls add with each key, and stops at the first error.
type parser func(text []byte, add func(Key) error) error

var parsers = map[string]parser{
	".yaml": parseYAML, ".yml": parseYAML, ".properties": parseProperties, ".json": parseJSON, ".csv": parseCSV,
}

// Read calls add with each key of a file, whose extension gives its format. An error, also one
// from add, names the file and the line.
func Read(path string, add func(Key) error) error {
	format := parsers[strings.ToLower(filepath.Ext(path))]
	if format == nil {
		return fmt.Errorf("%s: a catalog's files must end in .yaml, .yml, .properties, .json or .csv; make the pattern narrower", path)
	}
	data, err := readFile(path)
	if err == nil {
		err = parse(format, data, add)
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, int64(maxFileSize)+1))
	if err != nil {
		return nil, err
	}
	if len(data) > int(maxFileSize) {
		return nil, fmt.Errorf("is larger than %s, the limit for one file of a catalog; split it", maxFileSize)
	}
	return data, nil
}

// parse gives the parser text in which every line ends in LF. Bytes that are not UTF-8 become
// U+FFFD, which does no harm in a value or a comment, and is refused in a key.
func parse(format parser, data []byte, add func(Key) error) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(unicode.UTF8.NewDecoder()), data)
	if err != nil {
		return err
	}
	text = bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	if at := bytes.IndexByte(text, 0); at >= 0 {
		return atLine(lineOf(text, at), errors.New("has a zero byte, so the file is damaged or is not UTF-8"))
	}
	if at := conflictMarker(text); at >= 0 {
		return atLine(lineOf(text, at), errors.New("starts a merge conflict that is not resolved"))
	}
	return format(text, func(key Key) error {
		if err := CheckName(key.Name); err != nil {
			return err
		}
		return add(key)
	})
}

// conflictMarker finds what Git leaves in a file, which would pass for keys in properties and CSV.
func conflictMarker(text []byte) int {
	return bytes.Index(append([]byte("\n"), text...), []byte("\n<<<<<<< "))
}

// CheckName refuses a key that no usage record could name, and that would thus look unused.
func CheckName(name string) error {
	switch {
	case name == "":
		return errors.New("a key is empty")
	case len(name) > schema.MaxKeyBytes:
		return fmt.Errorf("a key is longer than %d bytes, the limit for a key", schema.MaxKeyBytes)
	case strings.ContainsRune(name, utf8.RuneError):
		return errors.New("a key is not UTF-8; save the file in that encoding")
	}
	return nil
}

func atLine(line int, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("line %d: %w", line, err)
}

func lineOf(text []byte, offset int) int { return 1 + bytes.Count(text[:offset], []byte("\n")) }
