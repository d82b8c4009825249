package rows

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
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
	// DecimalComma spells the database's numbers with a comma, as the job expects those in text to be.
	DecimalComma bool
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
	if err := s.try(ctx, s.where); err != nil {
		return asFault("where", err)
	}
	if err := s.refuseNulls(ctx); err != nil {
		return asFault("where", err)
	}
	s.Unindexed = s.sortsByID(ctx)
	if spec.Columns.Updated != "" {
		if err := s.try(ctx, " ORDER BY "+s.updated.quoted); err != nil {
			return asFault("columns.updated", err)
		}
	}
	if s.about.ByKey {
		return s.inspectKey(ctx, spec.Table)
	}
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

// try has the database check the end of a query, and read no row.
func (s *SQL) try(ctx context.Context, clause string) error {
	return s.each(ctx, "SELECT 1 FROM "+s.table+" WHERE 1 = 0"+clause, func([]driver.Value) error { return nil })
}

// inspectKey is the end of inspect for a table that is paged by key.
func (s *SQL) inspectKey(ctx context.Context, table string) error {
	s.about.ForwardOnly, s.about.CellOptions = true, append(s.about.CellOptions, "by key")
	unique, err := s.hasUniqueIndex(ctx, table)
	if err != nil {
		return err
	}
	// An index that cannot give the order may compare text in another way than the columns do.
	s.knownUnique = unique && !s.Unindexed
	return asFault("columns.id", s.each(ctx, fmt.Sprintf("SELECT %s FROM %s ORDER BY %s LIMIT 1", s.selected, s.table, s.id), func(row []driver.Value) error {
		s.about.FirstRow = crc32.ChecksumIEEE(fmt.Append(nil, row))
		return nil
	}))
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

// asFault turns an error into a Fault of key if the server refused the request.
func asFault(key string, err error) error {
	if sqldb.Refused(err) {
		return &Fault{key, sqldb.WithAdvice(err).Error()}
	}
	return err
}
