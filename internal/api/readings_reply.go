package api

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"

	"github.com/tallymeter/tallymeter/internal/query"
)

const narrowItems = "shorten the range, lower limit, aggregate with a larger step"

// itemFormat is how replies spell a series' points, periods or gaps.
type itemFormat[T any] struct {
	file, key string
	json      func(T) any
	columns   []string // after those of the series
	cells     func(T) []any
}

func (f itemFormat[T]) sendCSV(c *call, results query.Results[T]) error {
	t := c.csv(f.file, slices.Concat([]string{"site", "meter", "address"}, f.columns)...)
	var row []any
	for result, err := range results {
		if err != nil {
			return err
		}
		row = append(row[:0], result.Site, result.Meter, result.Address)
		for item, err := range result.Items {
			if err != nil {
				return err
			}
			row = append(row[:3], f.cells(item)...)
			if err := t.row(row...); err != nil {
				return err
			}
		}
	}
	return t.close()
}

// sendJSON builds the whole reply before it sends any, so that a failure is an
// error reply. It keeps only the text, which is far smaller than the items.
func (f itemFormat[T]) sendJSON(c *call, results query.Results[T], page *query.Page) error {
	body, items := jsonText{text: []byte(`{"series":[`)}, 0
	for result, err := range results {
		if err != nil {
			return err
		}
		body.element(seriesJSON(result.Series))
		body.text = append(body.text[:len(body.text)-len("}")], `,"`+f.key+`":[`...)
		for item, err := range result.Items {
			if err != nil {
				return err
			}
			body.element(f.json(item))
			items++
			if items > maxRows || len(body.text) > maxReplyBytes {
				break
			}
		}
		body.text = append(body.text, "]}"...)
		if max(items, page.Count) > maxRows {
			return tooManyRows(narrowItems)
		}
		if len(body.text) > maxReplyBytes {
			return tooManyBytes(narrowItems)
		}
	}
	body.value(`],"next":`, nextToken(page))
	body.value(`,"caveats":`, c.caveats)
	if body.err != nil {
		return &failure{http.StatusInternalServerError, "internal", "encoding the reply: " + body.err.Error()}
	}
	body.text = append(body.text, "}\n"...)
	c.w.Header().Set("Content-Type", "application/json")
	c.w.Header().Set("Content-Length", strconv.Itoa(len(body.text)))
	_, err := c.Write(body.text)
	return err
}

// jsonText is a JSON document under construction.
type jsonText struct {
	text []byte
	err  error
}

func (j *jsonText) value(lead string, v any) {
	text, err := json.Marshal(v)
	if err != nil {
		j.err = err
	}
	j.text = append(append(j.text, lead...), text...)
}

// element adds to the array that is open.
func (j *jsonText) element(v any) {
	if j.text[len(j.text)-1] == '[' {
		j.value("", v)
	} else {
		j.value(",", v)
	}
}
