package rows

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"

	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
	"github.com/tallymeter/tallymeter/schema"
)

// CSVRows is one pass over a file. Its fields describe the present row, and are valid until Next.
type CSVRows struct {
	// Number counts the table's rows from 1. It does not depend on titles or empty rows.
	Number int64
	// A row is a Reading or a Usage, or else Skip says why not: it is ErrBlank, ErrFiltered,
	// ErrPastCutoff or a *schema.Rejection.
	Reading *schema.Reading
	Usage   *schema.Usage
	Skip    error

	file       *CSVFile
	newDecoder func(Mapping) (*Decoder, error)
	reader     *csvfile.Reader
	decoder    *Decoder
	subject    schema.Subject
	page       Page // of one row

	timeText, lastTimeText, isoTime []byte

	// twice is the two instants that the present row's clock time can be, or zeros.
	twice  [2]int64
	choose func(row int, earlier, later int64) int64
	seen   map[night]int // how many rows of each night this pass has read
}

// Rows begins a pass, which the caller closes.
func (f *CSVFile) Rows(newDecoder func(Mapping) (*Decoder, error)) (*CSVRows, error) {
	decoder, err := newDecoder(f.mapping)
	if err != nil {
		return nil, err
	}
	reader, err := f.spec.Open(f.options)
	if err != nil {
		return nil, f.fault(err)
	}
	reader.IsFooter = f.columns.footerTest(reader)
	r := &CSVRows{file: f, newDecoder: newDecoder, reader: reader, decoder: decoder, seen: map[night]int{}}
	r.page.columns = 1 + len(f.columns.others)
	decoder.SetPage(&r.page, f.spec.Now)
	if !f.mapping.Usage {
		r.choose = func(_ int, earlier, later int64) int64 {
			r.twice = [2]int64{earlier, later}
			return earlier
		}
		decoder.ChooseRepeated = r.choose
	}
	return r, nil
}

// Close ends the pass.
func (r *CSVRows) Close() { r.reader.Close() }

// Line is the line of the file on which the present row begins.
func (r *CSVRows) Line() int { return r.reader.Line() }

// FooterLine is the line at which a footer was left out, or 0. It is known after the last row.
func (r *CSVRows) FooterLine() int { return r.reader.FooterLine }

// IsRejected reports whether the present row is at fault.
func (r *CSVRows) IsRejected() bool { return r.Skip != nil && !IsLeftOut(r.Skip) }

// Next moves to the next row. It returns io.EOF after the last.
func (r *CSVRows) Next(ctx context.Context) error {
	cells, err := r.read()
	if cells == nil {
		return err
	}
	r.decode(cells)
	if err := r.settleRepeated(ctx, cells); err != nil {
		return err
	}
	if r.IsRejected() {
		r.subject = r.decoder.Subject(0)
		if r.Number == 1 && r.isUnits(cells) {
			r.Skip = ErrBlank
		} else if cause := RejectionOf(r.Skip); cause.Reason == schema.ReasonExpired && spreadsheetDay.Match(r.isoTime) {
			r.Skip = &schema.Rejection{Reason: cause.Reason, Message: fmt.Sprintf("time: %q is a spreadsheet's number for a day; "+
				"format the column as a date, and save the file again", r.isoTime)}
		}
	}
	return nil
}

// spreadsheetDay matches a count of days since 1900. As Unix seconds, it would be in January 1970.
var spreadsheetDay = regexp.MustCompile(`^[3-6]\d{4}(\.\d+)?$`)

// read returns the next row's cells and prepares its time. It returns neither cells nor an error for a row that it has rejected.
func (r *CSVRows) read() ([][]byte, error) {
	f := r.file
	cells, err := r.reader.Read()
	if err != nil {
		if errors.Is(err, io.EOF) {
			return nil, io.EOF
		} else if !errors.Is(err, csvfile.ErrTooWide) {
			return nil, f.fault(err)
		}
		r.Number++
		r.Reading, r.Usage, r.Skip = nil, nil, &schema.Rejection{Reason: schema.ReasonMalformed, Message: "the row " + csvfile.ErrTooWide.Error()}
		// Its cells may have moved, so nothing says what it is about.
		r.subject = r.decoder.checker.CompleteSubject(schema.Subject{IsReading: !f.mapping.Usage}, 0, r.decoder.now)
		return nil, nil
	}
	r.Number++
	r.timeText = f.columns.appendTime(r.timeText[:0], cells)
	// A time that begins with three digits is no short date.
	if text := r.timeText; f.mapping.TimeFormat != "" || len(text) < 3 || isDigit(text[1]) && isDigit(text[2]) {
		r.isoTime, r.timeText, r.lastTimeText = text, r.isoTime, r.lastTimeText[:0]
	} else if !bytes.Equal(text, r.lastTimeText) {
		if r.isoTime, err = appendISO(r.isoTime[:0], text, f.orders, f.spec.Now); err != nil {
			return nil, f.faultOf("time_format", fmt.Errorf("line %d: %w", r.Line(), err))
		}
		r.lastTimeText = append(r.lastTimeText[:0], text...)
	}
	return cells, nil
}

// decode gives the Decoder the cells as a page of one row.
func (r *CSVRows) decode(cells [][]byte) {
	c, p := &r.file.columns, &r.page
	p.Text, p.cells, p.start = append(p.Text[:0], r.isoTime...), p.cells[:0], 0
	p.EndCell(false)
	hasObjects := c.values >= 0 && len(cells[c.values]) > 0 || c.attributes >= 0 && len(cells[c.attributes]) > 0
	for _, at := range c.others {
		switch {
		case at < 0 && hasObjects:
			p.Text = append(p.Text, '1')
		case at < 0:
		case c.own && bytes.IndexByte(cells[at], '\'') >= 0:
			p.Text = append(p.Text, unescapeFormula(cells[at])...)
		default:
			p.Text = append(p.Text, cells[at]...)
		}
		p.EndCell(len(p.Text) == p.start)
	}
	r.Reading, r.Usage, r.twice = nil, nil, [2]int64{}
	switch {
	case len(p.Text) == 0: // as the row of an export that holds only a caveat
		r.Skip = ErrBlank
	case r.file.mapping.Usage:
		if r.Usage, r.Skip = r.decoder.Usage(0); r.Skip == nil && c.id >= 0 {
			r.Usage.ID = cells[c.id]
			r.Skip = r.decoder.checker.CheckUsage(r.Usage, r.decoder.now)
		}
	default:
		if r.Reading, r.Skip = r.decoder.Reading(0); r.Skip == nil && hasObjects {
			r.Skip = r.addObjects(cells)
		}
	}
}

// isUnits reports whether a row is a second line of the header, such as ",,kWh".
func (r *CSVRows) isUnits(cells [][]byte) bool {
	c := &r.file.columns
	return !hasDigit(r.isoTime) && len(c.numbers) > 0 && len(cells[c.numbers[0]]) > 0 && !slices.ContainsFunc(cells, csvfile.IsValue)
}
