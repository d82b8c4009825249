package main

import (
	"context"
	"database/sql"
	"time"

	_ "modernc.org/sqlite" // the driver "sqlite"
)

const tables = `
PRAGMA journal_mode = WAL;
CREATE TABLE reading (id INTEGER PRIMARY KEY, at TEXT, site TEXT, meter TEXT, value TEXT, quality TEXT);
CREATE TABLE use (id INTEGER PRIMARY KEY, at TEXT, category TEXT, name TEXT, uses INTEGER);`

const rowsPerSecond = 80

func (w *world) createTables(path string) (err error) {
	if w.db, err = sql.Open("sqlite", path+"?_pragma=synchronous(off)&_pragma=busy_timeout(60000)"); err != nil {
		return err
	}
	w.closers = append(w.closers, func() { _ = w.db.Close() })
	if _, err := w.db.Exec(tables); err != nil {
		return err
	}
	return w.insert(w.generator(historyStream), w.firstRows)
}

func (w *world) growTables(ctx context.Context) error {
	g := w.generator(growthStream)
	for sleep(ctx, time.Second) {
		if err := w.insert(g, rowsPerSecond); err != nil {
			return err
		}
	}
	return nil
}

// insert adds n rows to each table. The model has them before they are
// committed, since a failure ends the run.
func (w *world) insert(g *generator, n int) error {
	tx, err := w.db.Begin()
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }() // nothing to undo after a commit
	for range n {
		r := g.reading()
		var id int64
		if err := tx.QueryRow(`INSERT INTO reading VALUES (NULL, ?, ?, ?, ?, NULLIF(?, '')) RETURNING id`,
			r.Time.Format(time.RFC3339), r.Site, r.Meter, r.Value, r.Attributes["quality"]).Scan(&id); err != nil {
			return err
		}
		w.model.read(r, false, id)

		category, key, ago, count := g.category(), g.key(), g.IntN(usageDays), 1+g.Int64N(9)
		at := g.timeOn(ago)
		if _, err := tx.Exec(`INSERT INTO use VALUES (NULL, ?, ?, ?, ?)`, at.Format(time.RFC3339), category, key, count); err != nil {
			return err
		}
		if ago >= streamDays { // the job's "before" leaves out the others
			w.model.use(category, key, at, count)
		}
	}
	w.report.load.add("table rows", int64(2*n))
	return tx.Commit()
}
