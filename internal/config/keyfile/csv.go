package keyfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"
)

// The columns, in the order that they have in a file without a header.
const (
	keyColumn = iota
	createdColumn
	groupColumn
)

// headings has the names that a header may give each column, the preferred one first.
var headings = [3][]string{
	keyColumn:     {"key", "configkey", "property", "name"},
	createdColumn: {"created", "createdat", "createdtime", "createtime", "creationtime"},
	groupColumn:   {"group", "service"},
}

const csvLayout = "start the file with the header key,created,group, or give the columns in that order"

// maxTitleLines is how many lines, such as a title, may stand above a header.
const maxTitleLines = 10

func parseCSV(text []byte, add func(Key) error) error {
	if len(bytes.TrimSpace(text)) == 0 {
		return atLine(1, errors.New("the file is empty, as after a failed export; give it at least the header"))
	}
	titles := titleLines(text)
	lines := bytes.SplitN(text, []byte("\n"), titles+1)
	reader := newCSVReader(lines[titles])
	places, width := [3]int{keyColumn, createdColumn, groupColumn}, len(headings)
	var started, hasHeader bool
	for {
		row, err := reader.Read()
		var malformed *csv.ParseError
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.As(err, &malformed):
			return atLine(titles+malformed.StartLine, malformed.Err)
		case err != nil:
			return err
		}
		line, _ := reader.FieldPos(0)
		cells := len(row)
		if row = trimRow(row); len(row) == 0 || isRemark(row[0]) {
			continue
		}
		named, isHeader := readHeader(row)
		switch {
		case isHeader && !started:
			places, width, hasHeader = named, cells, true
		case isHeader && hasHeader && named == places && namesTwoColumns(row): // two files were joined
		case isHeader && namesTwoColumns(row):
			err = errors.New("looks like a header, which must come before every key")
		case len(row) > width:
			err = fmt.Errorf("has %d columns where %d are expected; %s", len(row), width, csvLayout)
		default:
			err = addRow(row, places, add)
		}
		if err != nil {
			return atLine(titles+line, err)
		}
		started = true
	}
}

// isRemark reports whether a row that starts with this cell is a comment, or the line with which
// Excel names the separator.
func isRemark(cell string) bool {
	return cell == "#" || strings.HasPrefix(cell, "# ") || strings.HasPrefix(cell, "sep=") && len(cell) <= len("sep=;")
}

var quotedCell = regexp.MustCompile(`"[^"]*"`)

// newCSVReader splits cells at the first comma, semicolon or tab outside quotes in the first line with text.
func newCSVReader(text []byte) *csv.Reader {
	reader := csv.NewReader(bytes.NewReader(text))
	line, _, _ := bytes.Cut(bytes.TrimLeft(text, " \n"), []byte("\n"))
	line = quotedCell.ReplaceAll(line, nil)
	if at := bytes.IndexAny(line, ",;\t"); at >= 0 {
		reader.Comma = rune(line[at])
	}
	reader.FieldsPerRecord = -1
	reader.TrimLeadingSpace = reader.Comma != '\t' // it would swallow empty cells between tabs
	return reader
}

// titleLines counts the lines above a header. They are a title only if each has at most one cell,
// and the header is unmistakable.
func titleLines(text []byte) int {
	lines := bytes.SplitN(text, []byte("\n"), maxTitleLines+2)
	for i, line := range lines[:min(len(lines), maxTitleLines+1)] {
		row, _ := newCSVReader(line).Read() // parseCSV reports a malformed line that is no title
		row = trimRow(row)
		_, isHeader := readHeader(row)
		if isHeader && namesTwoColumns(row) {
			return i
		}
		if isHeader || len(row) > 1 && !isRemark(row[0]) {
			break
		}
	}
	return 0
}

func addRow(row []string, places [3]int, add func(Key) error) error {
	var cells [3]string
	for column, place := range places {
		if 0 <= place && place < len(row) {
			cells[column] = strings.Clone(row[place]) // or it would keep the whole row, with its value, in memory
		}
	}
	if cells == [3]string{} { // it has only a value or a note
		return nil
	}
	if strings.ContainsRune(cells[groupColumn], utf8.RuneError) {
		return errors.New("a group is not UTF-8; save the file in that encoding")
	}
	if strings.Contains(cells[keyColumn], "\n") {
		return errors.New("a key has a line break, so a quote is probably not closed")
	}
	return add(Key{Name: cells[keyColumn], Created: cells[createdColumn], Group: cells[groupColumn]})
}

// trimRow removes the spaces around each cell, and the empty cells at the end.
func trimRow(row []string) []string {
	end := 0
	for i := range row {
		if row[i] = strings.TrimSpace(row[i]); row[i] != "" {
			end = i + 1
		}
	}
	return row[:end]
}

var headingSeparators = strings.NewReplacer("_", "", "-", "", " ", "")

// readHeader returns the place of each column, or -1. A row is a header if it names the key's
// column, and has no cell that starts with a digit, as a time does.
func readHeader(row []string) (places [3]int, ok bool) {
	names := make([]string, len(row))
	for i, cell := range row {
		if cell != "" && '0' <= cell[0] && cell[0] <= '9' {
			return places, false
		}
		names[i] = headingSeparators.Replace(strings.ToLower(cell))
	}
	for column, allowed := range headings {
		for _, name := range allowed {
			if places[column] = slices.Index(names, name); places[column] >= 0 {
				break
			}
		}
	}
	return places, places[keyColumn] >= 0
}

// namesTwoColumns tells a header from a row whose key happens to be "name" or "key".
func namesTwoColumns(header []string) bool {
	places, _ := readHeader(header)
	return places[createdColumn] >= 0 || places[groupColumn] >= 0 ||
		slices.ContainsFunc(header, func(cell string) bool { return strings.EqualFold(cell, "value") })
}
