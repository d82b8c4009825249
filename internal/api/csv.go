package api

import (
	"fmt"
	"io"
	"mime"
	"regexp"
	"strings"
	"unicode"
	"unicode/utf8"
)

// csvBuffer is how much of a file is collected before it is sent.
const csvBuffer = 32 << 10

// csvFile streams CSV. Nothing is sent until its buffer fills, so an early
// failure still gets an error reply. A later one aborts the connection.
type csvFile struct {
	out  io.Writer
	text replyText
	// rowEnd ends every row. It begins with a cell if the file has the column caveats.
	rowEnd     []byte
	hasCaveats bool
	width      int
	rows       int
}

// csv starts the file name.csv. End it with close.
func (c *call) csv(name string, columns ...string) *csvFile {
	c.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
	t, lead := &csvFile{out: c, width: len(columns)}, "\uFEFF" // without it, Excel does not read UTF-8
	for _, column := range columns {
		t.text.addCell(lead, column)
		lead = ","
	}
	var end replyText
	if c.caveatColumn {
		cell := caveatCell(c.caveats)
		t.text.add(",caveats")
		end.addCell(",", cell)
		t.hasCaveats = cell != ""
	}
	t.text.add("\n")
	t.rowEnd = append(end.bytes, '\n')
	return t
}

// row writes a row. A string is text, and nil is an empty cell. Any other
// value, such as a number or a schema.Decimal, is printed as it is.
func (t *csvFile) row(cells ...any) error {
	lead := ""
	for _, cell := range cells {
		switch cell := cell.(type) {
		case nil:
			t.text.add(lead)
		case string:
			t.text.addCell(lead, cell)
		case int64:
			t.text.addInt(lead, cell)
		default:
			t.text.addQuotedIfNeeded(lead, fmt.Sprint(cell))
		}
		lead = ","
	}
	return t.endRow()
}

// endRow ends a row whose cells have been added to t.text.
func (t *csvFile) endRow() error {
	t.rows++
	if t.text.bytes = append(t.text.bytes, t.rowEnd...); len(t.text.bytes) < csvBuffer {
		return nil
	}
	return t.flush()
}

func (t *csvFile) flush() error {
	_, err := t.out.Write(t.text.bytes)
	t.text.bytes = t.text.bytes[:0]
	return err
}

// close ends the file. If the file has caveats and no rows, it adds one row that holds only
// the caveats.
func (t *csvFile) close() error {
	if t.rows == 0 && t.hasCaveats {
		if err := t.row(make([]any, t.width)...); err != nil {
			return err
		}
	}
	return t.flush()
}

// addCell adds a cell that a spreadsheet takes as text.
func (r *replyText) addCell(lead, text string) {
	for i := range len(text) {
		c := text[i]
		if isAlphanumeric := (c|0x20)-'a' < 26 || c-'0' < 10; !isAlphanumeric && (i == 0 || strings.IndexByte("-_.:/ ", c) < 0) {
			r.addQuotedIfNeeded(lead, escapeFormula(text))
			return
		}
	}
	r.bytes = append(append(r.bytes, lead...), text...)
}

// addQuotedIfNeeded adds a cell exactly as encoding/csv does.
func (r *replyText) addQuotedIfNeeded(lead, text string) {
	r.add(lead)
	if first, _ := utf8.DecodeRuneInString(text); unicode.IsSpace(first) || text == `\.` || strings.ContainsAny(text, ",\"\r\n") {
		text = `"` + strings.ReplaceAll(text, `"`, `""`) + `"`
	}
	r.add(text)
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
