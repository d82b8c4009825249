package api

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"mime"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// table streams CSV. Nothing is sent until its buffer fills, so an early
// failure still gets an error reply. A later one aborts the connection.
type table struct {
	writer *csv.Writer
	cells  []string
	// last holds the cell that ends every row, if the file has the column caveats.
	last  []string
	width int
	rows  int
}

// csv starts the file name.csv. End it with close.
func (c *call) csv(name string, columns ...string) *table {
	c.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
	// Both writes stay in the buffer, or leave an error there for close to return.
	buffer := bufio.NewWriterSize(c, 32<<10)
	_, _ = buffer.WriteString("\uFEFF") // without it, Excel does not read UTF-8
	t := &table{writer: csv.NewWriter(buffer)}
	for _, column := range columns {
		t.cells = append(t.cells, inertText(column))
	}
	if t.width = len(columns); c.caveatColumn {
		t.cells, t.last = append(t.cells, "caveats"), []string{inertText(caveatCell(c.caveats))}
	}
	_ = t.writer.Write(t.cells)
	return t
}

// row writes a row. A string is text, and nil is an empty cell. Any other
// value, such as a number or a schema.Decimal, is printed as it is.
func (t *table) row(cells ...any) error {
	t.cells = t.cells[:0]
	for _, cell := range cells {
		switch cell := cell.(type) {
		case nil:
			t.cells = append(t.cells, "")
		case string:
			t.cells = append(t.cells, inertText(cell))
		default:
			t.cells = append(t.cells, fmt.Sprint(cell))
		}
	}
	t.rows++
	t.cells = append(t.cells, t.last...)
	return t.writer.Write(t.cells)
}

// close gives a flagged file that has no rows one that holds only the caveats.
func (t *table) close() error {
	if t.rows == 0 && len(t.last) > 0 && t.last[0] != "" {
		if err := t.row(make([]any, t.width)...); err != nil {
			return err
		}
	}
	t.writer.Flush()
	return t.writer.Error()
}

// formulaSigns begin a formula. East Asian editions take the full-width ones too.
const formulaSigns = "=+-@＝＋－＠"

// laterFormula is a formula after a semicolon or tab, at which LibreOffice, and
// Excel in much of Europe, begin a new cell.
var laterFormula = regexp.MustCompile(`([;\t])([ "]*[` + strings.ReplaceAll(formulaSigns, "-", `\-`) + `])`)

// inertText puts an apostrophe before text that a spreadsheet would run.
func inertText(text string) string {
	if strings.ContainsAny(text, ";\t") {
		text = laterFormula.ReplaceAllString(text, "$1'$2")
	}
	visible := strings.TrimLeftFunc(text, func(r rune) bool { return unicode.IsSpace(r) || unicode.IsControl(r) })
	first, _ := utf8.DecodeRuneInString(visible)
	if strings.ContainsRune(formulaSigns, first) || strings.IndexAny(text, "\t\r\n") == 0 {
		return "'" + text
	}
	return text
}

// sendCSV writes a list that is in memory.
func sendCSV[T any](t *table, items []T, cells func(T) []any) error {
	for _, item := range items {
		if err := t.row(cells(item)...); err != nil {
			return err
		}
	}
	return t.close()
}
