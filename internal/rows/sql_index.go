package rows

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

var integerType = regexp.MustCompile(`^(UNSIGNED )?((TINY|SMALL|MEDIUM|BIG)?INT[248]?|DECIMAL|NUMERIC)$`)

// holdsIntegers reports whether the ID is one column of 64-bit integers. Where the column's
// type leaves that open, it goes by the rows at both ends of the table.
func (s *SQL) holdsIntegers(ctx context.Context, typeName string) (bool, error) {
	switch {
	case len(s.key) > 1 || s.db.Kind != sqldb.SQLite && !integerType.MatchString(typeName):
		return false, nil
	case s.db.Kind != sqldb.SQLite && typeName != "DECIMAL" && typeName != "NUMERIC":
		return true, nil
	}
	var err error
	for _, order := range []string{"ASC", "DESC"} {
		query := fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IS NOT NULL ORDER BY %[1]s %[3]s LIMIT 1000", s.id, s.table, order)
		err = errors.Join(err, s.each(ctx, query, func(row []driver.Value) error {
			_, err := s.idOf(row[0])
			return err
		}))
	}
	if _, found := errors.AsType[*Fault](err); found {
		return false, nil
	}
	return true, err
}

// refuseNulls fails if a row's ID, or a part of it, is NULL.
func (s *SQL) refuseNulls(ctx context.Context) error {
	// Before version 17, PostgreSQL reads the whole table even for a column that cannot be NULL.
	var required [][]string
	if s.db.Kind == sqldb.Postgres && s.about.ByKey {
		var err error
		const query = "SELECT attname::text FROM pg_attribute WHERE attrelid = $1::text::regclass AND attnotnull"
		if required, err = s.askCatalog(ctx, query, s.table); err != nil {
			return err
		}
	}
	for _, c := range s.key {
		if slices.ContainsFunc(required, func(row []string) bool { return row[0] == c.name }) {
			continue
		}
		query := fmt.Sprintf("SELECT 1 FROM %s WHERE %s IS NULL%s LIMIT 1", s.table, c.quoted, s.where)
		if err := s.each(ctx, query, func([]driver.Value) error { return nullFault(c.quoted) }); err != nil {
			return err
		}
	}
	return nil
}

// An index of PostgreSQL's does not cover the tables that inherit from its own.
const postgresUniqueColumns = `
	SELECT indexrelid::text, attname::text
	FROM pg_index JOIN pg_class ON pg_class.oid = indrelid CROSS JOIN unnest(indkey) AS number
	LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = number
	WHERE indrelid = $1::text::regclass AND indisunique AND indisvalid AND indpred IS NULL AND (relkind = 'p' OR NOT relhassubclass)`

const sqliteUniqueColumns = `
	SELECT list.name, info.name FROM pragma_index_list($1) AS list, pragma_index_info(list.name) AS info
	WHERE list."unique" AND NOT list.partial`

// hasUniqueIndex reports whether an index keeps some of the key's columns unique.
func (s *SQL) hasUniqueIndex(ctx context.Context, table string) (bool, error) {
	var (
		columns [][]string // an index and one of its columns
		err     error
	)
	switch s.db.Kind {
	case sqldb.SQLite:
		columns, err = s.askCatalog(ctx, sqliteUniqueColumns, table)
	case sqldb.Postgres:
		columns, err = s.askCatalog(ctx, postgresUniqueColumns, s.table)
	case sqldb.MySQL:
		columns, err = s.askCatalog(ctx, "SHOW INDEX FROM "+s.table+" WHERE Non_unique = 0")
		for i, row := range columns {
			columns[i] = []string{row[2], row[4]}
		}
	}
	withinKey := map[string]bool{}
	for _, row := range columns {
		within, seen := withinKey[row[0]]
		withinKey[row[0]] = (within || !seen) && slices.ContainsFunc(s.key, func(c keyColumn) bool { return c.name == row[1] })
	}
	return slices.ContainsFunc(columns, func(row []string) bool { return withinKey[row[0]] }), err
}

// askCatalog returns a query's rows as text, or none if the user may not ask.
func (s *SQL) askCatalog(ctx context.Context, query string, args ...any) (found [][]string, err error) {
	err = s.each(ctx, query, func(row []driver.Value) error {
		texts := make([]string, len(row))
		for i, value := range row {
			texts[i] = string(plain.appendText(nil, value))
		}
		found = append(found, texts)
		return nil
	}, args...)
	if sqldb.Refused(err) {
		return nil, nil
	}
	return found, err
}

// sortsByID reports whether the database must sort to give rows in ID order. It
// asks the planner, which also sees through a view. The answer is false if the
// user may not see the plan.
func (s *SQL) sortsByID(ctx context.Context) (sorts bool) {
	// MySQL gives a table, a tree or JSON, by its explain_format.
	explain, sign := "EXPLAIN", `Using filesort|-> Sort\b|"sort_fields"|"using_filesort": true`
	switch s.db.Kind {
	case sqldb.SQLite:
		explain, sign = "EXPLAIN QUERY PLAN", "TEMP B-TREE FOR .*ORDER BY"
	case sqldb.Postgres:
		sign = `Sort  \(` // a merge of partitions has a "Sort Key" too, but does not sort
	case sqldb.MySQL:
	}
	query := fmt.Sprintf("%s SELECT %s FROM %s ORDER BY %[2]s LIMIT 1", explain, s.id, s.table)
	_ = s.each(ctx, query, func(row []driver.Value) error {
		for _, value := range row {
			sorts = sorts || regexp.MustCompile(sign).Match(plain.appendText(nil, value))
		}
		return nil
	})
	return sorts
}
