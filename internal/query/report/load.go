package report

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
	"github.com/tallymeter/tallymeter/schema"
)

// load runs a catalog's query.
func load(ctx context.Context, config CatalogConfig, zone *time.Location) ([]Entry, error) {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	db, err := sqldb.Open(string(config.DSN))
	if err != nil {
		return nil, err
	}
	defer func() { _ = db.Close() }() // it has only read
	rows, columns, err := query(ctx, db, config.Query)
	if err != nil {
		return nil, sqldb.WithAdvice(err)
	}
	defer func() { _ = rows.Close() }()
	times, err := columnTimes(db.Kind, columns, zone)
	if err != nil {
		return nil, err
	}

	var entries []Entry
	var key, created, group sql.NullString
	for into := []any{&key, &created, &group}[:len(columns)]; rows.Next(); {
		if err := rows.Scan(into...); err != nil {
			return nil, err
		}
		if key.String == "" {
			continue
		}
		entry := Entry{Key: key.String}
		if entry.Created, err = times.parse(created.String); err != nil {
			return nil, fmt.Errorf("the second column is the creation time (select NULL for none), but for key %q: %w", key.String, err)
		}
		if group.String != "" {
			entry.Groups = []string{group.String}
		}
		entries = append(entries, entry)
	}
	return mergeRepeats(entries), rows.Err()
}

func query(ctx context.Context, db *sqldb.DB, text string) (*sql.Rows, []*sql.ColumnType, error) {
	rows, err := db.QueryContext(ctx, text)
	if err != nil {
		return nil, nil, err
	}
	columns, err := rows.ColumnTypes()
	if err == nil && (len(columns) < 1 || len(columns) > 3) {
		err = fmt.Errorf("the query has %d columns: select the key, then optionally its creation time and its group", len(columns))
	}
	if err != nil {
		_ = rows.Close()
		return nil, nil, err
	}
	if db.Kind != sqldb.SQLite || len(columns) < 2 ||
		!slices.Contains([]string{"DATE", "DATETIME", "TIMESTAMP"}, columns[1].DatabaseTypeName()) {
		return rows, columns, nil
	}
	// SQLite's driver parses such a column itself, and forgets whether the text
	// had a zone. An expression has no declared type, so it arrives as stored.
	_ = rows.Close()
	names, selected := []string{"k", "t", "g"}[:len(columns)], []string{"k", "+t", "g"}[:len(columns)]
	return query(ctx, db, fmt.Sprintf("WITH tallymeter_catalog(%s) AS (%s\n) SELECT %s FROM tallymeter_catalog",
		strings.Join(names, ","), strings.TrimRight(text, "; \t\r\n"), strings.Join(selected, ",")))
}

// creationTimes reads the times at which keys were created.
type creationTimes struct {
	decoder *schema.Decoder
	// falseUTC says that the driver marks times as UTC which in truth have no zone.
	falseUTC bool
}

func newCreationTimes(zone *time.Location) (creationTimes, error) {
	// Only the date matters, so an hour that the zone repeats is no error.
	decoder, err := schema.NewDecoder(schema.Rules{Zone: zone, CalendarSlots: true})
	return creationTimes{decoder: decoder}, err
}

// columnTimes reads a query's second column, which database/sql has turned into text.
func columnTimes(kind sqldb.Kind, columns []*sql.ColumnType, zone *time.Location) (creationTimes, error) {
	var name string
	if len(columns) > 1 {
		name = columns[1].DatabaseTypeName()
	}
	if kind == sqldb.MySQL && name == "TIMESTAMP" {
		zone = time.UTC // the session's
	}
	t, err := newCreationTimes(zone)
	t.falseUTC = kind == sqldb.Postgres && (name == "TIMESTAMP" || name == "DATE")
	return t, err
}

func (t creationTimes) parse(text string) (time.Time, error) {
	if strings.TrimSpace(text) == "" || strings.HasPrefix(text, "0000-00-00") {
		return time.Time{}, nil
	}
	if t.falseUTC {
		text = strings.TrimSuffix(text, "Z")
	}
	ms, err := t.decoder.ReadingTime([]byte(text), nil)
	return time.UnixMilli(ms), err
}

// mergeRepeats sorts by key, and gives a repeated key its earliest creation and all its groups.
func mergeRepeats(entries []Entry) []Entry {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Key, b.Key) })
	merged := entries[:0]
	for _, e := range entries {
		if len(merged) == 0 || merged[len(merged)-1].Key != e.Key {
			merged = append(merged, e)
			continue
		}
		last := &merged[len(merged)-1]
		if last.Created.IsZero() || (!e.Created.IsZero() && e.Created.Before(last.Created)) {
			last.Created = e.Created
		}
		if e.listed.Before(last.listed) {
			last.listed = e.listed
		}
		last.warning = max(last.warning, e.warning) // one is enough, and it must not depend on the order
		last.Groups = append(last.Groups, e.Groups...)
	}
	for i := range merged {
		slices.Sort(merged[i].Groups)
		merged[i].Groups = slices.Compact(merged[i].Groups)
	}
	return merged
}
