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
CREATE TABLE meter (site TEXT, meter TEXT, address TEXT, region TEXT, customer TEXT);
CREATE TABLE reading (id INTEGER PRIMARY KEY, read_at TEXT, site TEXT, meter TEXT, address TEXT, kwh TEXT);`

// writeDatabase creates a SQLite file that stands in for a team's own database. It has a
// catalog of configuration keys, one of meters, and a table of old readings.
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
		if _, err := tx.Exec("INSERT INTO meter VALUES (?, ?, ?, ?, ?)", m.site.name, m.name, m.site.address, m.site.region, m.site.customer); err != nil {
			return err
		}
		for t := range m.readingTimes(m.start, m.streamFrom) {
			if _, err := insert.Exec(t.Format(time.DateTime), m.site.name, m.name, m.site.address, decimal(m.shows(t, m.streamFrom))); err != nil {
				return err
			}
		}
	}
	return tx.Commit()
}
