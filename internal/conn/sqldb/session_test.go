package sqldb_test

import (
	"testing"

	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestSessionsAreReadOnlyAndInUTC(t *testing.T) {
	for _, database := range testenv.Databases(t) {
		t.Run(database.Kind, func(t *testing.T) {
			db, err := sqldb.Open(database.DSN)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = db.Close() }()
			table, column := db.Quote("order"), db.QuoteColumn("Read Time")
			for _, statement := range []string{"CREATE TABLE " + table + " (" + column + " INTEGER)", "INSERT INTO " + table + " VALUES (7)"} {
				if _, err := database.DB.Exec(statement); err != nil {
					t.Fatal(err)
				}
			}
			if _, err := db.Exec("DELETE FROM " + table); err == nil {
				t.Error("a write was allowed")
			}
			var n int
			if err := db.QueryRow("SELECT "+column+" FROM "+table+" WHERE "+column+" > "+db.Placeholder(1), 6).Scan(&n); err != nil || n != 7 {
				t.Errorf("read %d, %v", n, err)
			}
			// The server's own zone may be UTC too, so ask where the setting came from.
			zone := map[sqldb.Kind]string{
				sqldb.MySQL:    "SELECT @@session.time_zone = '+00:00'",
				sqldb.Postgres: "SELECT setting = 'UTC' AND source = 'client' FROM pg_settings WHERE name = 'TimeZone'",
			}[db.Kind]
			if utc := false; zone != "" && (db.QueryRow(zone).Scan(&utc) != nil || !utc) {
				t.Error("the session did not set UTC")
			}
		})
	}
}
