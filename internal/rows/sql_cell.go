package rows

import (
	"database/sql/driver"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

// columnType is what must be known about a column, beyond a driver's value, to spell its cells.
type columnType int

const (
	plain   columnType = iota
	instant            // a time that the server gives in UTC; other times carry no zone
	date
	float32Bits // a 32-bit float, which would gain false digits if printed as 64 bits
	padded      // text that PostgreSQL fills up with spaces
	decimal     // an exact number, which arrives as text
)

func typeOf(kind sqldb.Kind, name string) columnType {
	switch string(kind) + " " + name {
	case "mysql TIMESTAMP", "postgres TIMESTAMPTZ":
		return instant
	case "postgres DATE":
		return date
	case "mysql FLOAT", "postgres FLOAT4":
		return float32Bits
	case "postgres BPCHAR":
		return padded
	case "mysql DECIMAL", "postgres NUMERIC":
		return decimal
	}
	return plain
}

// isNumber reports whether the database holds a value as a number with a decimal point, and not as text.
func (t columnType) isNumber(value driver.Value) bool {
	switch value.(type) {
	case float32, float64:
		return true
	}
	return t == decimal
}

// appendText spells a value as a record would.
func (t columnType) appendText(dst []byte, value driver.Value) []byte {
	switch v := value.(type) {
	case nil:
		return dst
	case []byte:
		if t == instant {
			return append(append(dst, v...), 'Z')
		}
		return append(dst, v...)
	case string:
		if t == padded {
			v = strings.TrimRight(v, " ")
		}
		return append(dst, v...)
	case int64:
		return strconv.AppendInt(dst, v, 10)
	case float32:
		return strconv.AppendFloat(dst, float64(v), 'f', -1, 32)
	case float64:
		if t == float32Bits {
			return strconv.AppendFloat(dst, v, 'f', -1, 32)
		}
		return strconv.AppendFloat(dst, v, 'f', -1, 64)
	case time.Time:
		dst = v.UTC().AppendFormat(dst, time.RFC3339Nano)
		switch t {
		case instant:
			return dst
		case date:
			return dst[:len(dst)-len("T00:00:00Z")]
		default:
			return dst[:len(dst)-len("Z")]
		}
	}
	return fmt.Append(dst, value)
}
