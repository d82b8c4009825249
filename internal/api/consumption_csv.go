package api

import (
	"net/http"
	"slices"

	"github.com/tallymeter/tallymeter/internal/query"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
)

// cutShort ends a file that failed. A download that breaks still leaves its bytes on disk, and
// some proxies hide the break. The open quote makes a strict reader of CSV fail too.
const cutShort = "\"THIS FILE IS INCOMPLETE. The query failed, so download it again.\n"

// sendRowsAsCSV streams the file name.csv. Its last column has the caveats that a row's notes
// name. Those that no row names get a last row of their own, so that the file has them all.
func sendRowsAsCSV(c *call, name string, format *rowFormat, answer *query.Consumption) error {
	columns := format.csvColumns()
	c.caveatColumn = false // that one would be the same in every row
	c.setCaveats(answer.Caveats())
	t := c.csv(name, append(columns, "caveats")...)
	var cell caveatsCell
	for row, err := range answer.Rows {
		if err != nil {
			if c.started {
				_, _ = c.Write([]byte(cutShort)) // the connection is aborted whether or not this arrives
				_ = http.NewResponseController(c.w).Flush()
			}
			return err
		}
		caveats := answer.Caveats()
		if !c.started && len(caveats) > len(c.caveats) {
			c.setCaveats(caveats)
		}
		format.addCells(&t.text, row)
		t.text.add(",")
		t.text.bytes = append(t.text.bytes, cell.of(row.Notes, caveats)...)
		if err := t.endRow(); err != nil {
			return err
		}
	}
	unnamed := slices.DeleteFunc(slices.Clone(answer.Caveats()), func(each caveat.Caveat) bool { return slices.Contains(cell.named, each.Code) })
	if len(unnamed) > 0 {
		if err := t.row(append(make([]any, len(columns)), caveatCell(unnamed))...); err != nil {
			return err
		}
	}
	return t.close()
}

// caveatsCell spells the caveats of one row after another.
type caveatsCell struct {
	// named has the codes that some row has named.
	named []string
	// text is the cell for the caveats in last. next is only a buffer.
	last, next []caveat.Caveat
	text       replyText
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
		cell.text.bytes = cell.text.bytes[:0]
		cell.text.addCell("", caveatCell(cell.next))
		cell.last, cell.next = cell.next, cell.last
	}
	return cell.text.bytes
}
