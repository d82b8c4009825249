package rows

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

// Spec says which table to read, and how.
type Spec struct {
	DSN, Table, Where string
	Columns           Columns
	// Only is the job's filter, whose columns are read too.
	Only map[string][]string
	// KeepZeros reads the names in ZEROFILL columns with their leading zeros.
	KeepZeros bool
}

// holdsNames reports whether a column's text is stored as it is, and not as a number or a time.
func (c Column) holdsNames() bool {
	return !slices.Contains([]string{"columns.id", "columns.time", "columns.value", "columns.values", "columns.count"}, c.Key)
}

// OpenSQL connects, and tries everything that a scan will rely on. If the
// database refuses something, the error is a *Fault. Other errors may be temporary.
func OpenSQL(ctx context.Context, spec Spec) (*SQL, error) {
	db, err := sqldb.Open(spec.DSN)
	if err != nil {
		return nil, &Fault{"dsn", strings.TrimPrefix(err.Error(), "dsn: ")}
	}
	db.SetMaxIdleConns(64)
	s := &SQL{db: db, table: db.Quote(spec.Table), about: Description{TimeColumn: spec.Columns.Time}}
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	if err := s.inspect(ctx, spec); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return s, nil
}

func (s *SQL) inspect(ctx context.Context, spec Spec) error {
	if err := s.identify(ctx, spec.Table); err != nil {
		return asFault("dsn", err)
	}
	if err := s.findColumns(ctx, spec); err != nil {
		return err
	}
	if strings.TrimSpace(spec.Where) != "" {
		s.where = " AND (" + spec.Where + "\n)" // it may end in a comment
	}
	query := fmt.Sprintf("SELECT 1 FROM %s WHERE %s IS NULL%s LIMIT 1", s.table, s.id, s.where)
	err := s.each(ctx, query, func([]driver.Value) error {
		return &Fault{"columns.id", s.id + " is NULL in some rows, which paging by it would skip: give them IDs, or leave them out with where"}
	})
	if err != nil {
		return asFault("where", err)
	}
	s.Unindexed = s.sortsByID(ctx)
	bounds, err := s.Bounds(ctx)
	if err != nil || bounds.Empty() || len(s.types) == 0 {
		return err
	}
	return s.each(ctx, fmt.Sprintf("SELECT %s FROM %s WHERE %s = %v LIMIT 1", s.selected, s.table, s.id, bounds.First), func(row []driver.Value) error {
		s.about.FirstID = bounds.First.Big()
		s.about.FirstTime = strings.ToValidUTF8(string(s.types[0].appendText(nil, row[1])), "?")
		s.about.FirstRow = crc32.ChecksumIEEE(fmt.Append(nil, row))
		return nil
	})
}

// identify spells the table as database.table, or database.schema.table.
func (s *SQL) identify(ctx context.Context, table string) error {
	query := map[sqldb.Kind]string{
		sqldb.SQLite:   "SELECT file, 'main' FROM pragma_database_list WHERE name = 'main'",
		sqldb.MySQL:    "SELECT '', DATABASE()",
		sqldb.Postgres: "SELECT current_database(), coalesce(current_schema(), '')",
	}[s.db.Kind]
	var database, schema string
	if err := s.db.QueryRowContext(ctx, query).Scan(&database, &schema); err != nil {
		return err
	}
	if s.db.Kind == sqldb.SQLite {
		s.about.File = database
	}
	if !strings.Contains(table, ".") {
		table = schema + "." + table
	}
	s.about.Identity = strings.ToLower(strings.TrimLeft(filepath.Base(database)+"."+table, "."))
	return nil
}

var (
	integerType    = regexp.MustCompile(`^(UNSIGNED )?((TINY|SMALL|MEDIUM|BIG)?INT[248]?|DECIMAL|NUMERIC)$`)
	zeroFilledType = regexp.MustCompile(`(?i)^\w*int\b.*\bzerofill\b`)
)

func (s *SQL) findColumns(ctx context.Context, spec Spec) error {
	wanted := append([]Column{{Key: "columns.id", Name: spec.Columns.ID}}, Mapping{Columns: spec.Columns, Only: spec.Only}.Selected()...)
	present, err := s.columnTypes(ctx, "*")
	var refused *Fault
	if errors.As(asFault("table", err), &refused) {
		// A user who is granted only some columns may not ask for all.
		var quoted []string
		for _, c := range wanted {
			quoted = append(quoted, s.db.QuoteColumn(c.Name))
		}
		if present, err = s.columnTypes(ctx, strings.Join(quoted, ", ")); err != nil {
			return refused
		}
	}
	if err != nil {
		return err
	}
	zeroFilled, err := s.findZeroFilled(ctx)
	if err != nil {
		return err
	}
	var names, selected []string
	for _, c := range present {
		names = append(names, c.Name())
	}
	for i, c := range wanted {
		at := slices.Index(names, c.Name)
		if at < 0 {
			at = slices.IndexFunc(names, func(name string) bool { return strings.EqualFold(name, c.Name) })
		}
		name, typeName := c.Name, ""
		if at >= 0 {
			name, typeName = names[at], present[at].DatabaseTypeName()
		} else if _, err := s.columnTypes(ctx, s.db.QuoteColumn(name)); err != nil || s.db.Kind != sqldb.SQLite { // SQLite does not list its rowid column
			return &Fault{c.Key, fmt.Sprintf("%s has no column %q; its columns are %s", spec.Table, c.Name, strings.Join(names, ", "))}
		}
		quoted := s.db.QuoteColumn(name)
		if i == 0 {
			if s.db.Kind != sqldb.SQLite && !integerType.MatchString(typeName) {
				return &Fault{c.Key, fmt.Sprintf("must be a column of integers, and %s is %s", name, typeName)}
			}
			s.id, selected = quoted, []string{quoted}
			continue
		}
		if s.db.Kind == sqldb.SQLite {
			quoted = "+" + quoted // an expression has no declared type, so the driver leaves times as they are written
		}
		if c.holdsNames() && slices.Contains(zeroFilled, name) {
			s.ZeroFilled = append(s.ZeroFilled, name)
			if spec.KeepZeros {
				quoted = "CONCAT(" + quoted + ")"
				s.about.CellOptions = []string{"keep_zeros"}
			}
		}
		t := typeOf(s.db.Kind, typeName)
		s.binary = s.binary || t == float32Bits && s.db.Kind == sqldb.MySQL
		s.types, selected = append(s.types, t), append(selected, quoted)
	}
	s.selected = strings.Join(selected, ", ")
	return nil
}

func (s *SQL) columnTypes(ctx context.Context, columns string) ([]*sql.ColumnType, error) {
	rows, err := s.db.QueryContext(ctx, "SELECT "+columns+" FROM "+s.table+" LIMIT 0")
	if err != nil {
		return nil, err
	}
	types, err := rows.ColumnTypes()
	return types, errors.Join(err, rows.Close(), rows.Err())
}

// sortsByID reports whether the database must sort to give rows in ID order. It
// asks the planner, which also sees through a view. The answer is only used for
// a warning, so it is false if the user may not see the plan.
func (s *SQL) sortsByID(ctx context.Context) (sorts bool) {
	// MySQL gives a table, a tree or JSON, by its explain_format.
	explain, sign := "EXPLAIN", `Using filesort|-> Sort\b|"sort_fields"|"using_filesort": true`
	switch s.db.Kind {
	case sqldb.SQLite:
		explain, sign = "EXPLAIN QUERY PLAN", "TEMP B-TREE FOR ORDER BY"
	case sqldb.Postgres:
		sign = "Sort Key:"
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

// findZeroFilled returns the integer columns that MySQL shows with leading zeros.
// The driver drops both the zeros and the column's flag, so the server is asked.
func (s *SQL) findZeroFilled(ctx context.Context) (names []string, err error) {
	if s.db.Kind != sqldb.MySQL {
		return nil, nil
	}
	err = s.each(ctx, "SHOW COLUMNS FROM "+s.table, func(row []driver.Value) error {
		if zeroFilledType.Match(plain.appendText(nil, row[1])) {
			names = append(names, string(plain.appendText(nil, row[0])))
		}
		return nil
	})
	if sqldb.Refused(err) {
		return nil, nil // a server that only speaks MySQL's protocol may lack the statement
	}
	return names, err
}

// asFault turns an error into a Fault of key if the server refused the request.
func asFault(key string, err error) error {
	if sqldb.Refused(err) {
		return &Fault{key, sqldb.WithAdvice(err).Error()}
	}
	return err
}
