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

// csvFile streams CSV. Nothing is sent until its buffer fills, so an early
// failure still gets an error reply. A later one aborts the connection.
type csvFile struct {
	writer *csv.Writer
	cells  []string
	// last holds the cell that ends every row, if the file has the column caveats.
	last  []string
	width int
	rows  int
}

// csv starts the file name.csv. End it with close.
func (c *call) csv(name string, columns ...string) *csvFile {
	c.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
	// Both writes stay in the buffer, or leave an error there for close to return.
	buffer := bufio.NewWriterSize(c, 32<<10)
	_, _ = buffer.WriteString("\uFEFF") // without it, Excel does not read UTF-8
	t := &csvFile{writer: csv.NewWriter(buffer)}
	for _, column := range columns {
		t.cells = append(t.cells, escapeFormula(column))
	}
	t.width = len(columns)
	if c.caveatColumn {
		t.cells, t.last = append(t.cells, "caveats"), []string{escapeFormula(caveatCell(c.caveats))}
	}
	_ = t.writer.Write(t.cells)
	return t
}

// row writes a row. A string is text, and nil is an empty cell. Any other
// value, such as a number or a schema.Decimal, is printed as it is.
func (t *csvFile) row(cells ...any) error {
	t.cells = t.cells[:0]
	for _, cell := range cells {
		switch cell := cell.(type) {
		case nil:
			t.cells = append(t.cells, "")
		case string:
			t.cells = append(t.cells, escapeFormula(cell))
		default:
			t.cells = append(t.cells, fmt.Sprint(cell))
		}
	}
	t.rows++
	t.cells = append(t.cells, t.last...)
	return t.writer.Write(t.cells)
}

// close ends the file. If the file has caveats and no rows, it adds one row that holds only
// the caveats.
func (t *csvFile) close() error {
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

// escapeFormula puts an apostrophe before text that a spreadsheet would run.
func escapeFormula(text string) string {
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
func sendCSV[T any](t *csvFile, items []T, cells func(T) []any) error {
	for _, item := range items {
		if err := t.row(cells(item)...); err != nil {
			return err
		}
	}
	return t.close()
}
