package rows

import (
	"context"
	"database/sql/driver"
	"encoding/binary"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

// keyColumn is a column whose values are read, and later compared with it again.
type keyColumn struct {
	name   string // as the table spells it
	quoted string
	// exact is the expression that gives the column's values without loss.
	exact string
	kind  cellKind // 0 if each value has its own, as in SQLite
	at    int      // where a page's query selects exact
	// members is the number of values that a MySQL ENUM can take, or 0.
	members int
}

func (s *SQL) newKeyColumn(name, typeName string) keyColumn {
	c := keyColumn{name: name, quoted: s.db.QuoteColumn(name), kind: textCell}
	c.exact, typeName = c.quoted, strings.TrimPrefix(typeName, "UNSIGNED ")
	is := func(names ...string) bool { return slices.Contains(names, typeName) }
	switch {
	case s.db.Kind == sqldb.SQLite:
		c.exact, c.kind = "+"+c.quoted, 0
	case s.db.Kind == sqldb.Postgres:
		// Every type can be read back from its text. A bare cast would keep the column's name,
		// and ORDER BY would then sort by the text.
		if !is("INT2", "INT4", "INT8", "TEXT", "VARCHAR", "UUID") {
			c.exact = "CAST(" + c.quoted + " AS text) || ''"
		}
	case integerType.MatchString(typeName) || is("YEAR"):
		c.kind = decimalCell
	case is("ENUM", "SET", "BIT"):
		c.exact, c.kind = c.quoted+" + 0", decimalCell // they sort by their numbers
	case is("FLOAT", "DOUBLE"):
		c.exact, c.kind = c.quoted+" + 0e0", floatCell
	case strings.HasSuffix(typeName, "BINARY") || strings.HasSuffix(typeName, "BLOB"):
		c.kind = binaryCell
	case !s.speaksUTF8:
		c.exact = "CAST(CONVERT(" + c.quoted + " USING utf8mb4) AS BINARY)"
	}
	return c
}

// appendCell adds a value of the column to a Key.
func (c *keyColumn) appendCell(key []byte, value driver.Value) []byte {
	start, kind := len(key), textCell
	key = append(key, 0, 0, 0)
	switch v := value.(type) {
	case int64:
		key, kind = strconv.AppendInt(key, v, 10), integerCell
	case float64:
		key, kind = strconv.AppendFloat(key, v, 'e', -1, 64), floatCell
	case []byte:
		key, kind = append(key, v...), binaryCell
	default:
		key = plain.appendText(key, value)
	}
	if c.kind != 0 {
		kind = c.kind
	}
	key[start] = byte(kind)
	binary.BigEndian.PutUint16(key[start+1:], uint16(len(key)-start-cellHead))
	return key
}

// appendKey adds a row's key to keys. at says where the row has each column.
func (s *SQL) appendKey(keys []byte, row []driver.Value, at func(column int) int) ([]byte, error) {
	start := len(keys)
	for i := range s.key {
		if row[at(i)] == nil {
			return keys, nullFault(s.key[i].quoted)
		}
		keys = s.key[i].appendCell(keys, row[at(i)])
	}
	if len(keys)-start > maxKeyBytes {
		return keys, &Fault{"columns.id", fmt.Sprintf("a row's key has more than %d bytes: page by shorter columns", maxKeyBytes)}
	}
	return keys, nil
}

func nullFault(column string) error {
	return &Fault{"columns.id", column + " is NULL in some rows, which paging by it would skip: give them IDs, or leave them out with where"}
}

var sqlNumber = regexp.MustCompile(`^-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+)?$`)

// operands spells a key's cells for a query, and adds the parameters that they need to args.
// MySQL gets literals, since it would compare a decimal parameter as a float.
func (s *SQL) operands(key Key, args *[]any) (operands []string) {
	for kind, text := range key.cells() {
		var value any = text
		switch {
		case s.db.Kind == sqldb.MySQL && kind == binaryCell:
			operands = append(operands, fmt.Sprintf("X'%x'", text))
			continue
		case s.db.Kind == sqldb.MySQL && kind != textCell && sqlNumber.MatchString(text):
			operands = append(operands, text)
			continue
		case s.db.Kind == sqldb.MySQL:
			operands = append(operands, fmt.Sprintf("_utf8mb4 X'%x'", text))
			continue
		case kind == integerCell:
			value, _ = strconv.ParseInt(text, 10, 64) // appendCell spelled it
		case kind == floatCell:
			value, _ = strconv.ParseFloat(text, 64)
		case kind == binaryCell:
			value = []byte(text)
		}
		*args = append(*args, value)
		operands = append(operands, "$"+strconv.Itoa(len(*args)))
	}
	return operands
}

// compareKey returns the condition that a row's key is ">" or "<=" a key.
func (s *SQL) compareKey(operator string, key Key, args *[]any) string {
	operands := s.operands(key, args)
	if s.db.Kind != sqldb.MySQL {
		return fmt.Sprintf("(%s) %s (%s)", s.id, operator, strings.Join(operands, ", "))
	}
	// MySQL does not look a row of values up in an index, but it does this form.
	last := len(operands) - 1
	condition := s.key[last].compare(operator, operands[last])
	for i := last - 1; i >= 0; i-- {
		condition = fmt.Sprintf("%s OR %s = %s AND (%s)", s.key[i].compare(operator[:1], operands[i]), s.key[i].quoted, operands[i], condition)
	}
	return "(" + condition + ")"
}

// compare spells a comparison for MySQL, whose indexes find an ENUM's values only one by one.
func (c *keyColumn) compare(operator, operand string) string {
	number, err := strconv.Atoi(operand)
	if c.members == 0 || operator != ">" || err != nil {
		return c.quoted + " " + operator + " " + operand
	}
	var later []string
	for n := number + 1; n <= c.members; n++ {
		later = append(later, strconv.Itoa(n))
	}
	if later == nil {
		return "1 = 0"
	}
	return c.quoted + " IN (" + strings.Join(later, ", ") + ")"
}

// spanQuery selects from the rows of a span in order, and takes a LIMIT.
func (s *SQL) spanQuery(columns string, span Span) (query string, args []any) {
	condition, args := "1 = 1", slices.Clone(s.whereArgs)
	if span.After != "" {
		condition = s.compareKey(">", span.After, &args)
	}
	if span.UpTo != "" {
		condition += " AND " + s.compareKey("<=", span.UpTo, &args)
	}
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s%s ORDER BY %s", columns, s.table, condition, s.where, s.id), args
}

// ReadSpan implements Table.
func (s *SQL) ReadSpan(ctx context.Context, span Span, limit int, p *Page) error {
	query, args := s.spanQuery(s.selected, span)
	at := func(column int) int { return s.key[column].at }
	err := s.each(ctx, fmt.Sprintf("%s LIMIT %d", query, limit), func(row []driver.Value) (err error) {
		p.keys, err = s.appendKey(p.keys, row, at)
		p.keyEnds = append(p.keyEnds, len(p.keys))
		s.appendCells(p, row)
		return err
	}, args...)
	if err != nil || s.knownUnique {
		return err
	}
	// Only the database knows which keys are equal, such as "a" and "A" under some collations.
	// One more row is looked at, to notice a key that repeats across two pages.
	query, args = s.spanQuery(s.id, span)
	query = fmt.Sprintf("SELECT 1 FROM (%s LIMIT %d) AS page GROUP BY %s HAVING COUNT(*) > 1 LIMIT 1", query, limit+1, s.id)
	return s.each(ctx, query, func([]driver.Value) error {
		return &Fault{"columns.id", fmt.Sprintf("is not unique, so paging by it would skip rows: add columns to the list until it is. "+
			"This shows the keys that repeat: SELECT %s FROM %s GROUP BY %[1]s HAVING COUNT(*) > 1", s.id, s.table)}
	}, args...)
}

// KeyAt implements Table.
func (s *SQL) KeyAt(ctx context.Context, span Span, n int64) (Key, error) {
	var exact []string
	for _, c := range s.key {
		exact = append(exact, c.exact)
	}
	var key []byte
	query, args := s.spanQuery(strings.Join(exact, ", "), span)
	err := s.each(ctx, fmt.Sprintf("%s LIMIT 1 OFFSET %d", query, n-1), func(row []driver.Value) (err error) {
		key, err = s.appendKey(nil, row, func(column int) int { return column })
		return err
	}, args...)
	if err != nil {
		return "", err
	}
	return Key(key), nil
}

// IsFiltered implements Table.
func (s *SQL) IsFiltered() bool { return s.where != "" }

// ChangeMark ignores the job's condition, so that an index answers.
func (s *SQL) ChangeMark(ctx context.Context, skip int64) (mark Key, err error) {
	query := fmt.Sprintf("SELECT %s FROM %s WHERE %s IS NOT NULL ORDER BY %[3]s DESC LIMIT 1 OFFSET %d", s.updated.exact, s.table, s.updated.quoted, skip)
	err = s.each(ctx, query, func(row []driver.Value) error {
		mark = Key(s.updated.appendCell(nil, row[0]))
		return nil
	})
	return mark, err
}

// ChangedSince implements Table. A row whose column is NULL has never changed, but it may be
// new. A cursor of integers finds such a row, and a table that is paged by key has no other way.
func (s *SQL) ChangedSince(mark Key) Table {
	view, column := *s, s.updated.quoted
	switch {
	case mark == "" && s.about.ByKey:
	case mark == "":
		view.where += " AND " + column + " IS NOT NULL"
	case s.about.ByKey:
		view.where += fmt.Sprintf(" AND (%s >= %s OR %[1]s IS NULL)", column, s.operands(mark, &view.whereArgs)[0])
	default:
		view.where += fmt.Sprintf(" AND %s >= %s", column, s.operands(mark, &view.whereArgs)[0])
	}
	return &view
}
