package api

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/schema"
)

func instantText(t time.Time) string { return t.Format(time.RFC3339Nano) }

type pointJSON struct {
	Time       string                    `json:"time"`
	Value      *schema.Decimal           `json:"value,omitempty"`
	Values     map[string]schema.Decimal `json:"values,omitempty"`
	Attributes map[string]string         `json:"attributes,omitempty"`
}

func pointOf(p *buckets.Point) *pointJSON {
	if p == nil {
		return nil
	}
	j := &pointJSON{Time: instantText(p.Time)}
	if p.HasValue {
		j.Value = &p.Value
	}
	if len(p.Values)+len(p.Attributes) > 0 {
		j.Values, j.Attributes = map[string]schema.Decimal{}, map[string]string{}
	}
	for _, field := range p.Values {
		j.Values[field.Name] = field.Value
	}
	for _, attribute := range p.Attributes {
		j.Attributes[attribute.Name] = attribute.Value
	}
	return j
}

func pointFormat(file string) itemFormat[buckets.Point] {
	return itemFormat[buckets.Point]{
		file: file, key: "points",
		json:    func(p buckets.Point) any { return pointOf(&p) },
		columns: []string{"time", "value", "values", "attributes"},
		cells: func(p buckets.Point) []any {
			j := pointOf(&p)
			cells := []any{j.Time, nil, objectCell(j.Values), objectCell(j.Attributes)}
			if p.HasValue {
				cells[1] = p.Value
			}
			return cells
		},
	}
}

// objectCell puts named things in one cell as JSON, since a stream's columns
// are fixed before its names are known.
func objectCell[V schema.Decimal | string](named map[string]V) any {
	if len(named) == 0 {
		return nil
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(named) // neither kind of value can fail
	return strings.TrimSuffix(text.String(), "\n")
}

type periodJSON struct {
	Time  string         `json:"time"`
	Value schema.Decimal `json:"value"`
	Count int64          `json:"count"`
}

type deltaJSON struct {
	periodJSON
	Skipped int64      `json:"skipped"`
	Resets  int64      `json:"resets"`
	First   *pointJSON `json:"first,omitempty"`
	Last    *pointJSON `json:"last,omitempty"`
}

func periodFormat(a buckets.Aggregation) itemFormat[buckets.Period] {
	isDelta := a.Agg == "delta"
	columns := []string{"time", "value", "count"}
	if isDelta {
		columns = append(columns, "skipped", "resets")
	}
	if isDelta && a.Combine == "" {
		columns = append(columns, "first_time", "first_value", "last_time", "last_value")
	}
	return itemFormat[buckets.Period]{
		file: "readings-" + a.Agg, key: "points", columns: columns,
		json: func(p buckets.Period) any {
			plain := periodJSON{instantText(p.Start), p.Value, p.Count}
			if !isDelta {
				return plain
			}
			return deltaJSON{plain, p.Skipped, p.Resets, pointOf(p.First), pointOf(p.Last)}
		},
		cells: func(p buckets.Period) []any {
			cells := []any{instantText(p.Start), p.Value, p.Count, p.Skipped, p.Resets}
			if p.First != nil {
				cells = append(cells, instantText(p.First.Time), p.First.Value, instantText(p.Last.Time), p.Last.Value)
			}
			return cells[:len(columns)]
		},
	}
}

var gapFormat = itemFormat[buckets.Gap]{
	file: "gaps", key: "gaps",
	json: func(g buckets.Gap) any {
		return struct {
			From  string `json:"from"`
			To    string `json:"to"`
			Slots int64  `json:"slots"`
		}{instantText(g.From), instantText(g.To), g.Slots}
	},
	columns: []string{"from", "to", "slots"},
	cells:   func(g buckets.Gap) []any { return []any{instantText(g.From), instantText(g.To), g.Slots} },
}
