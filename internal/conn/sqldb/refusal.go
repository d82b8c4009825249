package sqldb

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	"github.com/go-sql-driver/mysql"
	"github.com/jackc/pgx/v5/pgconn"
	"modernc.org/sqlite"

	"github.com/tallymeter/tallymeter/internal/config/setting"
)

// SQLite's primary result codes.
const (
	sqliteBusy        = 5
	sqliteLocked      = 6
	sqliteReadOnly    = 8
	sqliteInterrupted = 9
	sqliteCannotOpen  = 14
)

// poolerRefusal picks a wrong DSN out of PgBouncer's errors, which all have one code.
var poolerRefusal = regexp.MustCompile(`unsupported startup parameter|authentication failed|no such (database|user)|statement pooling`)

// Refused reports whether the server understood a request and refused it, rather
// than being down or busy.
func Refused(err error) bool {
	var (
		my   *mysql.MySQLError
		pg   *pgconn.PgError
		lite *sqlite.Error
	)
	switch {
	case errors.As(err, &my):
		state := string(my.SQLState[:2]) // 28 is a failed login, 42 bad syntax or no access, and 22 bad data
		return (state == "28" || state == "42" || state == "22") && my.Number != 1203 && my.Number != 1226
	case errors.As(err, &pg):
		return slices.Contains([]string{"28", "42", "22", "3D", "3F"}, pg.Code[:2]) || pg.Code == "08P01" && poolerRefusal.MatchString(pg.Message)
	case errors.As(err, &lite):
		return !slices.Contains([]int{sqliteBusy, sqliteLocked, sqliteInterrupted}, lite.Code()&0xff)
	}
	return setting.TLSRefused(err)
}

// WithAdvice adds the way out to an error whose own words do not suggest one.
func WithAdvice(err error) error {
	var code int
	if lite, ok := errors.AsType[*sqlite.Error](err); ok {
		code = lite.Code() & 0xff
	}
	switch {
	case code == sqliteReadOnly || code == sqliteCannotOpen:
		return fmt.Errorf("%w. This user must be able to read the file. If it is in WAL mode, SQLite must also create -wal and -shm files "+
			"beside it, even to read: make its directory writable, copy it to one that is, or have its owner run PRAGMA journal_mode=DELETE", err)
	case setting.TLSRefused(err):
		return fmt.Errorf("%w. The server's certificate must name the DSN's host. For a private authority, "+
			"give its PEM file in the DSN, as ?ssl-ca=FILE for MySQL or ?sslrootcert=FILE for PostgreSQL", err)
	}
	return err
}
