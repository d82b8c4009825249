package demo

import (
	"context"
	"database/sql"
	"errors"
	"time"

	_ "modernc.org/sqlite" // the driver
)

const tables = `
CREATE TABLE item (name TEXT PRIMARY KEY, created_at TEXT, service TEXT);
CREATE TABLE reading (id INTEGER PRIMARY KEY, read_at TEXT, site TEXT, meter TEXT, address TEXT, kwh TEXT);`

// writeDatabase creates a SQLite file that stands in for a team's own database. It has a
// catalog of configuration keys, and a table of old readings.
func writeDatabase(ctx context.Context, path string, keys []key, meters []meter) (err error) {
	db, err := sql.Open("sqlite", path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // does nothing after Commit
	if _, err := tx.Exec(tables); err != nil {
		return err
	}
	for _, k := range keys {
		if !k.listed {
			continue
		}
		if _, err := tx.Exec("INSERT INTO item VALUES (?, ?, ?)", k.name, k.created.Format(time.DateTime), k.group); err != nil {
			return err
		}
	}
	insert, err := tx.Prepare("INSERT INTO reading VALUES (NULL, ?, ?, ?, ?, ?)")
	if err != nil {
		return err
	}
	for _, m := range meters {
		for t := range m.readingTimes(m.start, m.streamFrom) {
			if _, err := insert.Exec(t.Format(time.DateTime), m.site, m.name, m.address, m.register(t)); err != nil {
				return err
			}
		}
	}
	return tx.Commit()
}
