package rows

import (
	"bytes"
	"regexp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/schema"
)

// This file undoes what the product's own CSV files do to a record. See internal/api/csv.go.

var (
	escapedFormula      = regexp.MustCompile(`^'([\t\r\n]|[\s\pZ\pC]*[-=+@＝＋－＠])`)
	escapedLaterFormula = regexp.MustCompile(`([;\t])'([ "]*[-=+@＝＋－＠])`)
)

// unescapeFormula removes the apostrophes that keep a spreadsheet from running text.
func unescapeFormula(text []byte) []byte {
	if escapedFormula.Match(text) {
		text = text[1:]
	}
	if bytes.ContainsAny(text, ";\t") {
		return escapedLaterFormula.ReplaceAll(text, []byte("$1$2"))
	}
	return text
}

// addObjects gives the present reading the values and attributes that its row holds as JSON.
func (r *CSVRows) addObjects(cells [][]byte) error {
	c, reading := &r.file.columns, r.Reading
	reading.Attributes = slices.DeleteFunc(reading.Attributes, func(a schema.Attribute) bool { return a.Name == objectsColumn })
	err := eachMember(cells, c.values, "values", func(name string, member gjson.Result) error {
		text := member.Raw
		if member.Type == gjson.String {
			text = member.Str
		}
		value, err := schema.ParseDecimal(text)
		reading.Values = append(reading.Values, schema.Field{Name: name, Value: value})
		if err != nil {
			cause := RejectionOf(err)
			return &schema.Rejection{Reason: cause.Reason, Message: "values: " + cause.Message}
		}
		return nil
	})
	if err == nil {
		err = eachMember(cells, c.attributes, "attributes", func(name string, member gjson.Result) error {
			reading.Attributes = append(reading.Attributes, schema.Attribute{Name: name, Value: member.String()})
			return nil
		})
	}
	if err != nil {
		return err
	}
	return r.decoder.checker.CheckReading(reading, r.decoder.now)
}

// eachMember visits the members of the JSON object in a cell, but for those that are null.
func eachMember(cells [][]byte, at int, field string, visit func(name string, member gjson.Result) error) (err error) {
	if at < 0 || len(cells[at]) == 0 {
		return nil
	}
	text := string(unescapeFormula(cells[at]))
	if !strings.HasPrefix(text, "{") || !gjson.Valid(text) {
		return &schema.Rejection{Reason: schema.ReasonBadValue, Message: field + `: the cell is not a JSON object, such as {"a":1}`}
	}
	gjson.Parse(text).ForEach(func(name, member gjson.Result) bool {
		if member.Type != gjson.Null {
			err = visit(name.Str, member)
		}
		return err == nil
	})
	return err
}
