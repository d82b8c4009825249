// Package sqldb opens SQLite, MySQL and PostgreSQL databases for reading, and hides how
// their dialects spell names and parameters. Sessions are in UTC, and are read-only
// wherever the server allows it. No error from this package quotes a password.
package sqldb

import (
	"database/sql"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	_ "modernc.org/sqlite" // registers the driver
)

// Kind is a SQL dialect.
type Kind string

// The dialects. MariaDB is MySQL.
const (
	SQLite   Kind = "sqlite"
	MySQL    Kind = "mysql"
	Postgres Kind = "postgres"
)

const connectTimeout = 10 * time.Second

// DB is a pool of read-only sessions whose time zone is UTC. MySQL's dates and times
// arrive as text, so that the caller decides the zone of those that carry none.
type DB struct {
	*sql.DB
	Kind Kind
}

// CheckDSN says what is wrong with a DSN's form, without looking for its database.
func CheckDSN(dsn string) error {
	at, err := parse(dsn)
	switch at.kind {
	case MySQL:
		_, err = mysqlConfig(at)
	case Postgres:
		_, err = postgresConfig(at)
	case SQLite:
	}
	return err
}

// Open takes a sqlite://, mysql://, mariadb://, postgres:// or postgresql:// URL. It does
// not connect, but a SQLite file must exist. No error holds the password.
func Open(dsn string) (*DB, error) {
	at, err := parse(dsn)
	if err != nil {
		return nil, fmt.Errorf("dsn: %w", err)
	}
	open := map[Kind]func(location) (*sql.DB, error){SQLite: openSQLite, MySQL: openMySQL, Postgres: openPostgres}
	db, err := open[at.kind](at)
	if err != nil {
		return nil, fmt.Errorf("dsn: %w", err)
	}
	// Servers and firewalls drop idle connections without telling the client.
	db.SetConnMaxIdleTime(time.Minute)
	return &DB{DB: db, Kind: at.kind}, nil
}

func openSQLite(at location) (*sql.DB, error) {
	path, err := filepath.Abs(at.database)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("%w (sqlite:///a.db is the file /a.db, and sqlite://a.db is in the working directory)", err)
	}
	if info.IsDir() {
		return nil, fmt.Errorf("%s is a directory, not a SQLite file", path)
	}
	file := url.URL{Scheme: "file", Path: filepath.ToSlash(path), RawQuery: "mode=ro&_pragma=busy_timeout(5000)"}
	return sql.Open("sqlite", file.String())
}

// Quote quotes a name that may be qualified, as in schema.table.
func (db *DB) Quote(identifier string) string {
	parts := strings.Split(identifier, ".")
	for i, part := range parts {
		parts[i] = db.QuoteColumn(part)
	}
	return strings.Join(parts, ".")
}

// QuoteColumn quotes one name, in which a dot is a character like any other.
func (db *DB) QuoteColumn(name string) string {
	// SQLite takes a double-quoted name that matches no column for a string.
	mark := "`"
	if db.Kind == Postgres {
		mark = `"`
	}
	return mark + strings.ReplaceAll(name, mark, mark+mark) + mark
}

// Placeholder stands for a query's nth argument, counted from 1. Use them in order.
func (db *DB) Placeholder(n int) string {
	if db.Kind == Postgres {
		return "$" + strconv.Itoa(n)
	}
	return "?"
}
