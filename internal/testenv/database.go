package testenv

import (
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	_ "modernc.org/sqlite" // the driver "sqlite"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// Database is a new, empty database that belongs to one test.
type Database struct {
	// Kind is "sqlite", "mysql" or "postgres".
	Kind string
	// DSN is the URL that a user would configure.
	DSN string
	// DB is a handle for the test's own statements.
	DB *sql.DB
}

// Databases returns one database of each kind, or on embedded servers only SQLite.
func Databases(t testing.TB) []Database {
	t.Helper()
	if !Real() {
		return []Database{SQLite(t)}
	}
	return []Database{SQLite(t), MySQL(t), Postgres(t)}
}

// SQLite returns a database in a temporary file.
func SQLite(t testing.TB) Database {
	t.Helper()
	path := filepath.ToSlash(filepath.Join(t.TempDir(), "test.db"))
	// With a write-ahead log, the test can write while the product reads.
	db, err := sql.Open("sqlite", path+"?_pragma=busy_timeout(30000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)")
	must(t, "opening SQLite", err)
	must(t, "creating the SQLite file", closing(t, db).Ping())
	return Database{Kind: "sqlite", DSN: "sqlite://" + path, DB: db}
}

// MySQL returns a database on the server that TALLYMETER_TEST_MYSQL names, or
// else on a new MariaDB. It skips the test on embedded servers.
func MySQL(t testing.TB) Database {
	t.Helper()
	return createDatabase(t, "mysql", local.StartMariaDB, "")
}

// Postgres returns a database on the server that TALLYMETER_TEST_POSTGRES
// names, or else on a new one. It skips the test on embedded servers.
func Postgres(t testing.TB) Database {
	t.Helper()
	return createDatabase(t, "postgres", local.StartPostgres, " WITH (FORCE)")
}

func createDatabase(t testing.TB, kind string, start func(...string) (*local.Database, error), dropOptions string) Database {
	t.Helper()
	RequireReal(t)
	serverDSN := os.Getenv("TALLYMETER_TEST_" + strings.ToUpper(kind))
	switch {
	case serverDSN != "":
	case mode() == modeDocker:
		serverDSN = dockerDatabase(t, kind)
	default:
		server, err := start()
		must(t, "starting "+kind, err)
		t.Cleanup(server.Close)
		serverDSN = server.DSN
	}
	name := strings.ReplaceAll(Name(t), "-", "_")
	dsn, err := local.CreateDatabase(t.Context(), serverDSN, name)
	must(t, "creating a database", err)
	t.Cleanup(func() {
		// A transaction that the test left open would make MySQL wait for ever.
		ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
		defer cancel()
		if err := local.ExecOnce(ctx, serverDSN, "DROP DATABASE "+name+dropOptions); err != nil {
			t.Logf("database %s is left behind: %v", name, err)
		}
	})
	db, err := local.Open(dsn)
	must(t, "opening "+kind, err)
	return Database{Kind: kind, DSN: dsn, DB: closing(t, db)}
}
