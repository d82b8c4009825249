package api

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/query"
)

const narrowItems = "shorten the range, lower limit, aggregate with a larger step"

// itemFormat is how replies spell a series' points, periods or gaps.
type itemFormat[T any] struct {
	file, key string
	json      func(*replyText, *T)
	columns   []string // after those of the series
	// cells adds the item's cells, each after a comma.
	cells func(*replyText, *T)
	// listsEmptySeries gives a series without items a row of CSV, whose further cells are empty.
	listsEmptySeries bool
}

func (f itemFormat[T]) sendCSV(c *call, results query.Results[T]) error {
	t := c.csv(f.file, slices.Concat([]string{"site", "meter", "address"}, f.columns)...)
	var (
		series  replyText
		current T
		isEmpty bool
		failure error
	)
	addItem := func(item T, err error) bool {
		if failure = err; err == nil {
			t.text.bytes, current, isEmpty = append(t.text.bytes, series.bytes...), item, false
			f.cells(&t.text, &current)
			failure = t.endRow()
		}
		return failure == nil
	}
	for result, err := range results {
		if err != nil {
			return err
		}
		series.bytes, isEmpty = series.bytes[:0], true
		series.addCell("", result.Site)
		series.addCell(",", result.Meter)
		series.addCell(",", result.Address)
		result.Items(addItem)
		if failure == nil && isEmpty && f.listsEmptySeries {
			t.text.add(string(series.bytes) + strings.Repeat(",", len(f.columns)))
			failure = t.endRow()
		}
		if failure != nil {
			return failure
		}
	}
	return t.close()
}

// sendJSON builds the whole reply before it sends any, so that a failure is an
// error reply. It keeps only the text, which is far smaller than the items.
func (f itemFormat[T]) sendJSON(c *call, results query.Results[T], page *query.Page) error {
	var (
		body             heldReply
		current          T
		items, itemsThen int // the second is from before the present series
		itemErr          error
	)
	defer body.release()
	// One function serves all series. The body of a range loop would be allocated for each.
	addItem := func(item T, err error) bool {
		if itemErr = err; err != nil {
			return false
		}
		if body.makeRoom(); items > itemsThen {
			body.add(",")
		}
		current, items = item, items+1
		f.json(&body.replyText, &current)
		return items <= maxRows && body.size() <= maxReplyBytes
	}
	body.makeRoom()
	body.add(`{"series":[`)
	seriesLead, itemsLead := `{"site":`, `,"`+f.key+`":[`
	for result, err := range results {
		if err != nil {
			return err
		}
		body.makeRoom()
		body.addString(seriesLead, result.Site)
		body.addString(`,"meter":`, result.Meter)
		body.addString(`,"address":`, result.Address)
		body.add(itemsLead)
		seriesLead, itemsThen = `,{"site":`, items
		result.Items(addItem)
		body.add("]}")
		switch {
		case itemErr != nil:
			return itemErr
		case max(items, page.Count) > maxRows:
			return tooManyRows(narrowItems)
		case body.size() > maxReplyBytes:
			return tooManyBytes(narrowItems)
		}
	}
	caveats, err := json.Marshal(c.caveats)
	if err != nil {
		return &failure{http.StatusInternalServerError, "internal", "encoding the reply: " + err.Error()}
	}
	body.addString(`],"next":`, nextToken(page))
	body.add(`,"caveats":` + string(caveats) + "}\n")
	return body.sendJSON(c)
}
