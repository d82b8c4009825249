package meters

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
)

// maxRows bounds the memory that a catalog takes. Only tests change it.
var maxRows = 2_000_000

// table is the text of a catalog.
type table struct {
	place     string // names a row in a message, given its number
	separator byte
	header    []string
	rows      []row
}

type row struct {
	number int // its line in a file, or its place in a query's result
	cells  []string
}

func (t *table) add(r row) error {
	if t.rows = append(t.rows, r); len(t.rows) > maxRows {
		return fmt.Errorf("there are more than %d rows, the limit for a catalog", maxRows)
	}
	return nil
}

// readQuery runs the catalog's query.
func readQuery(ctx context.Context, config CatalogConfig, into *table) error {
	into.place, into.separator = "Row %d of the query in readings.catalog", ','
	db, err := sqldb.Open(string(config.DSN))
	if err != nil {
		return err
	}
	defer func() { _ = db.Close() }() // it has only read
	rows, err := db.QueryContext(ctx, config.Query)
	if err != nil {
		return sqldb.WithAdvice(err)
	}
	defer func() { _ = rows.Close() }()
	columns, err := rows.ColumnTypes()
	if err != nil {
		return err
	}
	values, targets := make([]sql.NullString, len(columns)), make([]any, len(columns))
	for i, column := range columns {
		into.header, targets[i] = append(into.header, column.Name()), &values[i]
	}
	for number := 1; rows.Next(); number++ {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		cells := make([]string, len(values))
		for i, value := range values {
			cells[i] = cellText(db.Kind, columns[i].DatabaseTypeName(), value.String)
		}
		if err := into.add(row{number, cells}); err != nil {
			return err
		}
	}
	return rows.Err()
}

// cellText removes a cell's padding, and lets a time have a zone only if its column has one.
func cellText(kind sqldb.Kind, columnType, text string) string {
	text = strings.TrimSpace(text)
	switch {
	case text == "":
	case kind == sqldb.MySQL && columnType == "TIMESTAMP":
		return text + "Z" // the session is in UTC
	case slices.Contains([]string{"DATE", "DATETIME", "TIMESTAMP"}, columnType):
		return strings.TrimSuffix(strings.TrimSuffix(text, "T00:00:00Z"), "Z")
	}
	return text
}

// settleTime is how long a file must have stayed the same before its rows are believed. A file
// that is being written can look like a sound one with fewer rows.
const settleTime = time.Second

// readFile reads the catalog's file, and fails if the file changes meanwhile.
func readFile(ctx context.Context, config CatalogConfig, into *table) error {
	before, err := os.Stat(config.File)
	if err != nil {
		return err
	}
	if !before.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", config.File)
	}
	readErr := readCSV(config, into)
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(min(settleTime-time.Since(before.ModTime()), settleTime)):
	}
	after, err := os.Stat(config.File)
	switch {
	case err != nil || !os.SameFile(before, after) || before.Size() != after.Size() || !before.ModTime().Equal(after.ModTime()):
		return errFileChanged
	case errors.Is(readErr, csvfile.ErrEncoding):
		return fmt.Errorf("%s: %w; save it as UTF-8, or set readings.catalog.encoding", config.File, readErr)
	case readErr != nil:
		return fmt.Errorf("%s: %w", config.File, readErr)
	}
	return nil
}

var errFileChanged = errors.New("the file kept changing while it was read")

func readCSV(config CatalogConfig, into *table) error {
	file, err := csvfile.Open(config.File, csvfile.Options{Encoding: config.Encoding, Names: ownColumns[:]})
	if err != nil {
		return err
	}
	defer file.Close()
	// A last row that holds only a site's name is a meter, and must not pass for a footer.
	file.IsFooter = func(cells [][]byte, afterGap bool) bool { return afterGap && file.IsNote(cells, false) }
	into.place, into.separator, into.header = "Line %d of the file in readings.catalog", file.Separator(), file.Header
	for {
		texts, err := file.Read()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		cells := make([]string, len(texts))
		for i, text := range texts {
			cells[i] = string(text)
		}
		if err := into.add(row{file.Line(), cells}); err != nil {
			return err
		}
	}
}
