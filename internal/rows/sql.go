package rows

import (
	"bytes"
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
	"github.com/tallymeter/tallymeter/internal/rows/rowid"
)

// queryTimeout ends a query on a connection that has died without an error.
const queryTimeout = 5 * time.Minute

// SQL is the Source for a table or a view.
type SQL struct {
	db *sqldb.DB
	// The parts of a query, quoted. id lists the columns of key.
	table, id, where, selected string
	whereArgs                  []any
	// selected has an integer ID first, then the cells, and then what else a Key needs.
	types   []columnType // of the cells
	commas  []int        // the cells whose numbers are spelled with a decimal comma
	key     []keyColumn
	updated keyColumn
	// knownUnique says that an index keeps the key unique, so that pages need no check.
	knownUnique bool
	// speaksUTF8 says that MySQL's text arrives without loss.
	speaksUTF8 bool
	// binary says to use MySQL's binary protocol. As text, a FLOAT has only six digits.
	binary bool

	about Description

	// Unindexed says that the database must sort to give the rows in ID order.
	Unindexed bool
	// ZeroFilled are the columns of names that MySQL shows with leading zeros.
	ZeroFilled []string
}

// Describe implements Source.
func (s *SQL) Describe() Description { return s.about }

// Close closes the connections.
func (s *SQL) Close() error { return s.db.Close() }

// Bounds ignores the job's condition, so that an index answers at once.
func (s *SQL) Bounds(ctx context.Context) (rowid.Range, error) {
	if s.about.ByKey {
		return rowid.Range{First: rowid.Signed(1), Last: rowid.Max}, nil
	}
	r := rowid.Range{First: rowid.Min, Last: rowid.None}
	for order, end := range map[string]*rowid.ID{"ASC": &r.First, "DESC": &r.Last} {
		query := fmt.Sprintf("SELECT %s FROM %s WHERE %[1]s IS NOT NULL ORDER BY %[1]s %[3]s LIMIT 1", s.id, s.table, order)
		err := s.each(ctx, query, func(row []driver.Value) (err error) {
			*end, err = s.idOf(row[0])
			return err
		})
		if err != nil {
			return r, err
		}
	}
	return r, nil
}

// Read implements Source.
func (s *SQL) Read(ctx context.Context, r rowid.Range, limit int, p *Page) error {
	return s.each(ctx, s.pageQuery(s.selected, r, "ASC", int64(limit)), func(row []driver.Value) error {
		id, err := s.idOf(row[0])
		p.IDs = append(p.IDs, id)
		s.appendCells(p, row[1:])
		return err
	}, s.whereArgs...)
}

func (s *SQL) appendCells(p *Page, values []driver.Value) {
	for i, t := range s.types {
		p.Text = t.appendText(p.Text, values[i])
		if slices.Contains(s.commas, i) && t.isNumber(values[i]) {
			if point := bytes.IndexByte(p.Text[p.start:], '.'); point >= 0 {
				p.Text[p.start+point] = ','
			}
		}
		p.EndCell(values[i] == nil)
	}
}

// Back implements Source. It reads IDs only.
func (s *SQL) Back(ctx context.Context, r rowid.Range, n int64) (rowid.ID, error) {
	const step = 50_000
	for n > 0 && !r.Empty() {
		limit, found := min(n, step), int64(0)
		err := s.each(ctx, s.pageQuery(s.id, r, "DESC", limit), func(row []driver.Value) error {
			id, err := s.idOf(row[0])
			r.Last, found = id.Minus(1), found+1
			return err
		}, s.whereArgs...)
		if err != nil || found < limit {
			return r.First, err
		}
		n -= found
	}
	return r.Last.Plus(1), nil
}

// pageQuery puts the IDs in the text, since no driver takes the whole of both
// 64-bit ranges as parameters, and a user's condition may hold a "?".
func (s *SQL) pageQuery(columns string, r rowid.Range, order string, limit int64) string {
	return fmt.Sprintf("SELECT %s FROM %s WHERE %s >= %v AND %[3]s <= %[5]v%s ORDER BY %[3]s %[7]s LIMIT %d",
		columns, s.table, s.id, r.First, r.Last, s.where, order, limit)
}

func (s *SQL) idOf(value driver.Value) (rowid.ID, error) {
	if n, ok := value.(int64); ok {
		return rowid.Signed(n), nil
	}
	text := string(plain.appendText(nil, value))
	// SQLite gives every integer as an int64. Anything else is text, which sorts in another order.
	if id, ok := rowid.Parse(text); ok && s.db.Kind != sqldb.SQLite {
		return id, nil
	}
	return rowid.ID{}, &Fault{"columns.id", fmt.Sprintf("%s begins and ends with 64-bit integers, but also holds %.40q: "+
		"list a second column after it, so that the table is paged by key", s.id, text)}
}

// each visits a query's rows as the driver gives them. This avoids the
// conversion and the copy that Rows.Scan makes of each cell.
func (s *SQL) each(ctx context.Context, query string, visit func([]driver.Value) error, args ...any) error {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	conn, err := s.db.Conn(ctx)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	_ = conn.Raw(func(raw any) error {
		if err = s.run(ctx, raw, query, args, visit); err != nil {
			return driver.ErrBadConn // so that the pool drops it
		}
		return nil
	})
	return err
}

func (s *SQL) run(ctx context.Context, conn any, query string, args []any, visit func([]driver.Value) error) error {
	var parameters []driver.NamedValue // MySQL's queries have none
	for i, value := range args {
		parameters = append(parameters, driver.NamedValue{Ordinal: i + 1, Value: value})
	}
	start := func() (driver.Rows, error) { return conn.(driver.QueryerContext).QueryContext(ctx, query, parameters) }
	if s.binary {
		statement, err := conn.(driver.ConnPrepareContext).PrepareContext(ctx, query)
		if err != nil {
			return err
		}
		defer func() { _ = statement.Close() }()
		start = func() (driver.Rows, error) { return statement.(driver.StmtQueryContext).QueryContext(ctx, nil) }
	}
	rows, err := start()
	if err != nil {
		return err
	}
	row := make([]driver.Value, len(rows.Columns()))
	for err == nil {
		if err = rows.Next(row); err == nil {
			err = visit(row)
		}
	}
	// Only io.EOF itself is the end. A broken connection may wrap one.
	if err == io.EOF { //nolint:errorlint // see above
		err = nil
	}
	return errors.Join(err, rows.Close())
}
