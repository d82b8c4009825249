package testenv

import (
	"testing"

	"github.com/tallymeter/tallymeter/internal/testenv/local"
)

// PgBouncer returns a PostgreSQL database whose DSN goes through a new PgBouncer
// with transaction pooling. Its DB is connected directly. It skips the test on
// embedded servers.
func PgBouncer(t testing.TB) Database {
	t.Helper()
	database := Postgres(t)
	Program(t, "pgbouncer")
	pooler, err := local.StartPgBouncer(database.DSN)
	must(t, "starting PgBouncer", err)
	t.Cleanup(pooler.Close)
	database.DSN = pooler.DSN
	return database
}
