package api

import (
	"mime"
	"net/http"
	"slices"

	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// filePartBytes is how much of a file is sent at a time. A failure before the first part still
// gets an error reply, and a later one aborts the connection.
const filePartBytes = 64 << 10

// sendRowsAsCSV streams the file name.csv. Its last column has the caveats that a row's notes
// name. Those that no row names get a last row of their own, so that the file has them all.
func sendRowsAsCSV(c *call, name string, format *rowFormat, answer *query.Consumption) error {
	c.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	c.w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name + ".csv"}))
	columns, part := format.csvColumns(), []byte("\uFEFF") // without it, Excel does not read UTF-8
	for _, column := range columns {
		part = append(appendTextCell(part, column), ',')
	}
	part = append(part, "caveats\n"...)
	send := func() error {
		if !c.started {
			c.setCaveats(answer.Caveats())
		}
		_, err := c.Write(part)
		part = part[:0]
		return err
	}

	var cell caveatsCell
	for row, err := range answer.Rows {
		if err != nil {
			return err
		}
		part = append(append(format.appendCSV(part, row), cell.of(row.Notes, answer.Caveats())...), '\n')
		if len(part) < filePartBytes {
			continue
		}
		if err := send(); err != nil {
			return err
		}
	}
	unnamed := slices.DeleteFunc(slices.Clone(answer.Caveats()), func(each caveat.Caveat) bool { return slices.Contains(cell.named, each.Code) })
	if len(unnamed) > 0 {
		part = append(part, slices.Repeat([]byte{','}, len(columns))...)
		part = append(appendTextCell(part, caveatCell(unnamed)), '\n')
	}
	if c.started && len(answer.Caveats()) > len(c.caveats) {
		c.w.Header().Set(http.TrailerPrefix+caveatsHeader, caveatCodes(answer.Caveats()))
	}
	return send()
}

// caveatsCell spells the caveats of one row after another.
type caveatsCell struct {
	// named has the codes that some row has named.
	named []string
	// text is the cell for the caveats in last. next is only a buffer.
	last, next []caveat.Caveat
	text       []byte
}

func (cell *caveatsCell) of(notes []string, all []caveat.Caveat) []byte {
	cell.next = cell.next[:0]
	for _, each := range all {
		if slices.ContainsFunc(notes, func(note string) bool { return query.CaveatCode(note) == each.Code }) {
			cell.next = append(cell.next, each)
			if !slices.Contains(cell.named, each.Code) {
				cell.named = append(cell.named, each.Code)
			}
		}
	}
	if len(cell.next) == 0 {
		return nil
	}
	if !slices.Equal(cell.next, cell.last) {
		cell.text = appendTextCell(cell.text[:0], caveatCell(cell.next))
		cell.last, cell.next = cell.next, cell.last
	}
	return cell.text
}
