package schema

import (
	"encoding/base64"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const (
	dateLayout     = time.DateOnly
	clockLayout    = "15:04:05.000"
	dateTimeLayout = dateLayout + " " + clockLayout
)

// wallType is a type whose numbers count on the wall clock, as if every zone were UTC.
type wallType struct {
	layout string
	exp    int // the unit is 10^exp milliseconds, unless it is a day
}

// wallTypes are by the last part of their names, which begin with io.debezium.time or
// org.apache.kafka.connect.data.
var wallTypes = map[string]wallType{
	"Date": {dateLayout, 0},
	"Time": {clockLayout, 0}, "MicroTime": {clockLayout, -3}, "NanoTime": {clockLayout, -6},
	"Timestamp": {dateTimeLayout, 0}, "MicroTimestamp": {dateTimeLayout, -3}, "NanoTimestamp": {dateTimeLayout, -6},
}

// fillRow finds the cells in a change event's row, and respells those that Debezium has encoded.
// columns lists the columns' schemas, if the event has them.
func (in *inputReader) fillRow(cells []Cell, row, columns gjson.Result) {
	in.fill(cells, row)
	m := in.mapper
	for i, path := range m.paths {
		cell := &cells[i]
		if path.Name == "" || cell.kind == absentCell || cell.fault != nil {
			continue
		}
		column := findColumn(columns, path.Name)
		name := column.Get("name").Str
		name = name[strings.LastIndexByte(name, '.')+1:]
		wall, isWall := wallTypes[name]
		isNumber := strings.HasPrefix(path.Field, "value") || path.Field == "count"
		switch text := stringOf(cell.Text); {
		case text == "__debezium_unavailable_value":
			*cell = faultyCell(missing(quote(path.Name), "since PostgreSQL did not log it; run ALTER TABLE … REPLICA IDENTITY FULL"))
		case name == "Decimal" && cell.kind == textCell:
			*cell = binaryDecimal(text, column.Get("parameters.scale").Int())
		case cell.kind == structureCell && gjson.Get(text, "scale").Exists() && gjson.Get(text, "value").Type == gjson.String:
			*cell = binaryDecimal(gjson.Get(text, "value").Str, gjson.Get(text, "scale").Int())
		case isNumber && cell.kind == textCell && !column.Exists() && isBinary(text):
			*cell = faultyCell(reject(ReasonBadValue, "%s is a binary decimal, and the event has no schema to give its scale; "+
				"set decimal.handling.mode=string in the connector", quote(text)))
		case path.Field == "time" && m.timeFormat.isUnix():
		case isWall && cell.kind == numberCell:
			*cell = wall.cell(text)
		case strings.HasPrefix(name, "Iso"): // a wall time too, in spite of its Z
			*cell = Cell{Text: bytesOf(strings.TrimSuffix(text, "Z")), kind: standardCell}
		case path.Field == "time" && cell.kind == numberCell && !column.Exists() && m.timeFormat.name == "":
			if wall, ok := guessWallType(text, i != m.fields[m.timeField()][0]); ok {
				*cell = wall.cell(text)
			}
		}
	}
}

func findColumn(columns gjson.Result, name string) gjson.Result {
	for _, column := range columns.ForEach {
		if strings.EqualFold(column.Get("field").Str, name) {
			return column
		}
	}
	return gjson.Result{}
}

// guessWallType tells the type of a time by its size, in an event that has no schema. No type
// counts seconds, so such a number is a Unix time. The second part of a joined time is a TIME.
func guessWallType(text string, isSecondPart bool) (wallType, bool) {
	n, err := strconv.ParseInt(text, 10, 64)
	switch {
	case err != nil:
		return wallType{}, false
	case isSecondPart:
		return wallTypes["MicroTime"], n == 0 || n >= dayMillis // a smaller one could be milliseconds
	case n < 1e6:
		return wallTypes["Date"], true
	case n < 1e11 || startsWithDate(text):
		return wallType{}, false
	}
	return wallType{dateTimeLayout, unixExponent(NewDecimal(n, 0))}, true
}

func (t wallType) cell(text string) Cell {
	number, err := ParseDecimal(text)
	ms, fits := floorTimes(number, t.exp)
	if t.layout == dateLayout {
		ms = max(min(ms, 1e7), -1e7) * dayMillis
	}
	if err != nil || !fits || ms < firstTime || ms > lastTime {
		return faultyCell(reject(ReasonBadTime, "%s is outside the years 1 to 9999", quote(text)))
	}
	spelled := time.UnixMilli(ms).UTC().AppendFormat(nil, t.layout)
	if t.layout == clockLayout && ms == dayMillis {
		spelled = []byte("24:00")
	}
	return Cell{Text: spelled, kind: standardCell}
}

// binaryDecimal reads a big-endian integer in two's complement, in base64.
func binaryDecimal(encoded string, places int64) Cell {
	raw, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil || len(raw) == 0 || len(raw) > 64 || places < -1000 || places > 1000 {
		return faultyCell(reject(ReasonBadValue, "%s is not a binary decimal of up to %d digits", quote(encoded), maxDigits))
	}
	coef := new(big.Int).SetBytes(raw)
	if raw[0] >= 0x80 {
		coef.Sub(coef, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return Cell{Text: []byte(newWide(coef, -int(places)).String()), kind: standardCell}
}

// isBinary reports whether text is base64, and no number.
func isBinary(text string) bool {
	_, notBase64 := base64.StdEncoding.DecodeString(text)
	_, notNumber := ParseDecimal(text)
	return text != "" && notBase64 == nil && notNumber != nil
}
