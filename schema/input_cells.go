package schema

import (
	"strconv"
	"unsafe"

	"github.com/tidwall/gjson"
)

// cellOf returns the cell for a valid JSON value.
func cellOf(value gjson.Result) Cell {
	switch value.Type {
	case gjson.Null:
		return Cell{}
	case gjson.Number:
		return Cell{Text: bytesOf(value.Raw), kind: numberCell}
	case gjson.JSON:
		return Cell{Text: bytesOf(value.Raw), kind: structureCell}
	case gjson.String:
		text, err := scalar(value)
		if err != nil {
			return faultyCell(err)
		}
		return TextCell(bytesOf(text))
	}
	return Cell{Text: bytesOf(value.Raw), kind: booleanCell}
}

func faultyCell(err error) Cell { return Cell{kind: textCell, fault: rejectionOf(err)} }

// find sets an absent cell to what value has at the rest of a path. Names match as in findPath,
// and a number also picks an element of an array, from 0.
func (c *Cell) find(value gjson.Result, rest, path string) {
	switch {
	case rest != "":
		eachMember(value, func(name string, member gjson.Result) {
			if deeper, ok := cutName(rest, name); ok {
				c.find(member, deeper, path)
			}
		})
	case value.Type == gjson.Null:
	case c.kind != absentCell:
		*c = faultyCell(repeated(path))
	default:
		*c = cellOf(value)
	}
}

// eachMember visits the members of an object, or the elements of an array by their numbers.
func eachMember(value gjson.Result, visit func(name string, member gjson.Result)) {
	if value.Type != gjson.JSON {
		return
	}
	value.ForEach(func(key, member gjson.Result) bool {
		if key.Type == gjson.Number {
			key.Str = strconv.Itoa(int(key.Num))
		}
		visit(key.Str, member)
		return true
	})
}

// offsetIn returns where part begins in whole, of which it must be a slice.
func offsetIn(whole string, part []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(part))) - uintptr(unsafe.Pointer(unsafe.StringData(whole))))
}
