package sqldb

import (
	"database/sql"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestPasswordsAreTakenAsPasted(t *testing.T) {
	for _, password := range []string{"plain", "p@ss", "a/b", "12/3", "a#b?c", "100%", "a:b", "a+b c", "密码", "@@", "[x]&y=z"} {
		for _, written := range []string{password, strings.ReplaceAll(url.QueryEscape(password), "+", "%20")} {
			at, err := parse("mariadb://me:" + written + "@db.invalid:3307/shop?tls=true")
			if err != nil {
				t.Fatalf("%s: %v", written, err)
			}
			my, err := mysqlConfig(at)
			if err != nil || my.Passwd != password || my.User != "me" || my.Addr != "db.invalid:3307" || my.DBName != "shop" || my.ParseTime {
				t.Errorf("%s: %+v, %v", written, my, err)
			}
			at.options = nil
			pg, err := postgresConfig(at)
			if err != nil || pg.Password != password || pg.User != "me" || pg.Host != "db.invalid" || pg.Port != 3307 || pg.Database != "shop" {
				t.Errorf("%s: %+v, %v", written, pg, err)
			}
		}
	}
}

func TestErrorsAboutADSNNeverQuoteThePassword(t *testing.T) {
	for dsn, want := range map[string]string{
		"me:hunter2@tcp(db:3306)/shop":                     "mysql://",
		"jdbc:mysql://db/shop?password=hunter2":            "mysql://",
		"mysql://me:hunter2@db":                            "database",
		"mysql://me:hunter2/shop":                          "database",
		"mysql://me:a@hunter2/x?y@db/shop":                 "%40",
		"mysql://db/shop?password=hunter2":                 "not allowed",
		"mysql://me:hunter2@db/shop?parseTime=true":        "not allowed",
		"mysql://me:hunter2@db/shop?timeout=soon":          "duration",
		"mysql://me:hunter2@db/shop?ssl-ca=a&tls=false":    "tls must be true",
		"postgres://me:hunter2@db/shop?keepalives_idle=1m": "keepalives_idle",
		"postgres://me:hunter2@db/shop?gssencmode=require": "GSSAPI",
		"postgres://me:hunter2@db/shop?sslmode=maybe":      "sslmode",
		"postgres://db/shop?password=hunter2&sslmode=what": "sslmode",
	} {
		_, opening := Open(dsn)
		for _, err := range []error{CheckDSN(dsn), opening} {
			if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
				t.Errorf("%s: got %v, want %s", dsn, err, want)
			}
		}
	}
}

func TestASQLiteFileIsOnlyReadAndItsNamesAreQuoted(t *testing.T) {
	path := filepath.Join(t.TempDir(), "my #1 100%.db")
	if _, err := Open("sqlite://" + path); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing file gave %v", err)
	}
	if _, err := os.Stat(path); err == nil {
		t.Fatal("the file was created")
	}
	writer, err := sql.Open("sqlite", path)
	if err != nil {
		t.Fatal(err)
	}
	_, err = writer.Exec("CREATE TABLE \"order\" (\"Read `.Time\"); INSERT INTO \"order\" VALUES (7)")
	if err = errors.Join(err, writer.Close()); err != nil {
		t.Fatal(err)
	}
	db, err := Open("sqlite://" + path)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = db.Close() }()
	var got any
	from := " FROM " + db.Quote("main.order")
	if err := db.QueryRow("SELECT "+db.QuoteColumn("Read `.Time")+" + "+db.Placeholder(1)+from, 1).Scan(&got); err != nil || got != int64(8) {
		t.Errorf("got %v, %v", got, err)
	}
	if db.QueryRow("SELECT "+db.Quote("misspelt")+from).Scan(&got) == nil {
		t.Errorf("a missing column gave %v", got)
	}
	if _, err := db.Exec("DELETE" + from); err == nil {
		t.Error("a write was allowed")
	}
}
