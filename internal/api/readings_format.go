package api

import (
	"encoding/json"
	"strings"

	"github.com/tallymeter/tallymeter/buckets"
	"github.com/tallymeter/tallymeter/schema"
)

func pointFormat(file string) itemFormat[buckets.Point] {
	return itemFormat[buckets.Point]{
		file: file, key: "points",
		json:    func(r *replyText, p *buckets.Point) { r.addPoint(0, p) },
		columns: []string{"time", "value", "values", "attributes"},
		cells: func(r *replyText, p *buckets.Point) {
			r.addTime(",", 0, p.Time)
			if r.add(","); p.HasValue {
				r.addDecimal("", p.Value)
			}
			r.addCell(",", objectCell(p.Values, func(f schema.Field) (string, any) { return f.Name, f.Value }))
			r.addCell(",", objectCell(p.Attributes, func(a schema.Attribute) (string, any) { return a.Name, a.Value }))
		},
	}
}

// addPoint adds a point as JSON. Its time is the nth of the item.
func (r *replyText) addPoint(nth int, p *buckets.Point) {
	r.addTime(`{"time":"`, nth, p.Time)
	if p.HasValue {
		r.addDecimal(`","value":`, p.Value)
	} else {
		r.add(`"`)
	}
	if len(p.Values) > 0 {
		lead := `,"values":{`
		for _, field := range p.Values {
			r.addString(lead, field.Name)
			r.addDecimal(":", field.Value)
			lead = ","
		}
		r.add("}")
	}
	if len(p.Attributes) > 0 {
		lead := `,"attributes":{`
		for _, attribute := range p.Attributes {
			r.addString(lead, attribute.Name)
			r.addString(":", attribute.Value)
			lead = ","
		}
		r.add("}")
	}
	r.add("}")
}

// objectCell puts named things in one cell as JSON, since a stream's columns
// are fixed before its names are known.
func objectCell[T any](list []T, split func(T) (name string, value any)) string {
	if len(list) == 0 {
		return ""
	}
	named := make(map[string]any, len(list))
	for _, item := range list {
		name, value := split(item)
		named[name] = value
	}
	var text strings.Builder
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(named) // neither decimals nor strings can fail
	return strings.TrimSuffix(text.String(), "\n")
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
		json: func(r *replyText, p *buckets.Period) {
			r.addTime(`{"time":"`, 0, p.Start)
			r.addDecimal(`","value":`, p.Value)
			r.addInt(`,"count":`, p.Count)
			if isDelta {
				r.addInt(`,"skipped":`, p.Skipped)
				r.addInt(`,"resets":`, p.Resets)
			}
			if p.First != nil {
				r.add(`,"first":`)
				r.addPoint(1, p.First)
				r.add(`,"last":`)
				r.addPoint(2, p.Last)
			}
			r.add("}")
		},
		cells: func(r *replyText, p *buckets.Period) {
			r.addTime(",", 0, p.Start)
			r.addDecimal(",", p.Value)
			r.addInt(",", p.Count)
			if isDelta {
				r.addInt(",", p.Skipped)
				r.addInt(",", p.Resets)
			}
			if p.First != nil {
				r.addTime(",", 1, p.First.Time)
				r.addDecimal(",", p.First.Value)
				r.addTime(",", 2, p.Last.Time)
				r.addDecimal(",", p.Last.Value)
			}
		},
	}
}

var gapFormat = itemFormat[buckets.Gap]{
	file: "gaps", key: "gaps",
	json: func(r *replyText, g *buckets.Gap) {
		r.addTime(`{"from":"`, 0, g.From)
		r.addTime(`","to":"`, 1, g.To)
		r.addInt(`","slots":`, g.Slots)
		r.add("}")
	},
	columns: []string{"from", "to", "slots"},
	cells: func(r *replyText, g *buckets.Gap) {
		r.addTime(",", 0, g.From)
		r.addTime(",", 1, g.To)
		r.addInt(",", g.Slots)
	},
}
