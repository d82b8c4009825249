package report

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func TestCreationTimesOfEveryType(t *testing.T) {
	zone, err := time.LoadLocation("Asia/Shanghai")
	if err != nil {
		t.Fatal(err)
	}
	const local, instant = "'2026-03-08 00:00:00'", "'2026-03-07T16:00:00Z'"
	columns := map[string][][2]string{
		"sqlite":   {{"DATETIME", local}, {"DATETIME", instant}, {"TIMESTAMP", "1772899200"}},
		"mysql":    {{"DATETIME(3)", local}, {"TIMESTAMP NULL", "FROM_UNIXTIME(1772899200)"}},
		"postgres": {{"timestamp", local}, {"timestamptz", instant}},
	}
	everywhere := [][2]string{{"DATE", "'2026-03-08'"}, {"BIGINT", "1772899200000"}, {"VARCHAR(30)", "'2026/3/8'"}, {"VARCHAR(30)", instant}}
	for _, db := range testenv.Databases(t) {
		for i, column := range append(columns[db.Kind], everywhere...) {
			for _, statement := range []string{
				fmt.Sprintf("CREATE TABLE t%d (id INT, created %s)", i, column[0]),
				fmt.Sprintf("INSERT INTO t%d VALUES (7, %s), (8, NULL), (NULL, NULL)", i, column[1]),
			} {
				if _, err := db.DB.Exec(statement); err != nil {
					t.Fatal(err)
				}
			}
			got, err := load(t.Context(), CatalogConfig{DSN: setting.Secret(db.DSN), Query: fmt.Sprintf("SELECT id, created FROM t%d;\n", i)}, zone)
			if err != nil || len(got) != 2 || got[0].Key != "7" || got[0].Created.Unix() != 1772899200 || !got[1].Created.IsZero() {
				t.Errorf("%s %v: got %v (%v)", db.Kind, column, got, err)
			}
		}
	}
}

func TestCheckNamesWhatIsWrong(t *testing.T) {
	dsn := setting.Secret(testenv.SQLite(t).DSN)
	for query, want := range map[string]string{
		"SELECT 1, 2, 3, 4":     "usage.catalogs.config: the query has 4 columns",
		"SELECT name FROM item": "no such table",
		"SELECT 'a', 'shop'":    "the second column is the creation time",
	} {
		catalogs, err := OpenCatalogs(map[string]CatalogConfig{"config": {DSN: dsn, Query: query, Refresh: time.Minute}}, time.UTC, nil)
		if err == nil {
			err = catalogs.Check(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %s", query, err, want)
		}
	}
}
