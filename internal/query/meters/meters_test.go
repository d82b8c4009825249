package meters

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/tallymeter/tallymeter/internal/calendar"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/query/caveat"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/testenv"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, catalog CatalogConfig) *Source {
	days, err := calendar.Load("America/New_York")
	must(t, err)
	catalog.Refresh = time.Minute
	s, err := Open(Config{Types: map[string]consumption.Type{"power": {Kind: consumption.Register}}, Catalog: catalog}, days, nil)
	must(t, err)
	return s
}

// saved returns a catalog whose file was written long enough ago to count as settled.
func saved(t *testing.T, text string) CatalogConfig {
	path, then := filepath.Join(t.TempDir(), "meters.csv"), time.Now().Add(-time.Hour)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	must(t, os.Chtimes(path, then, then))
	return CatalogConfig{File: path}
}

// loaded spells each entry of a catalog on a line, and then the messages of its caveats.
func loaded(t *testing.T, catalog CatalogConfig) string {
	fleet, err := open(t, catalog).load(t.Context())
	if err != nil {
		return "error: " + err.Error()
	}
	bound := func(at time.Time) string {
		if at.IsZero() {
			return ""
		}
		return at.Format("2006-01-02T15Z07")
	}
	var lines []string
	for _, e := range fleet.Catalog().Entries {
		lines = append(lines, fmt.Sprintf("%s/%s %s x%v %s..%s %v", e.Site, e.Meter, e.Type, e.Multiplier, bound(e.From), bound(e.Until), e.Labels))
	}
	causes, _ := fleet.Causes(Selection{Question: caveat.Question{From: math.MinInt64, To: math.MaxInt64}})
	for _, cause := range causes {
		lines = append(lines, cause.Message)
	}
	return strings.Join(lines, "\n")
}

const (
	cleanFile = `site,meter,type,multiplier,from,until,region
007,E-1,power,0.025,2026-03-01,2026-10-31,Zürich
S2,E-2,,1200.5,,9999-12-31,
`
	cleanCatalog = `007/E-1 power x0.025 2026-03-01T00-05..2026-11-01T00-04 map[region:Zürich]
S2/E-2  x1200.5 .. map[region:]`
)

func TestACatalogReadsTheSameHoweverItIsSaved(t *testing.T) {
	for name, pairs := range map[string][]string{
		"clean":            {},
		"German Excel":     {",", ";", "0.025", "0,025", "1200.5", "1.200,5", "2026-03-01", "01.03.2026", "2026-10-31", "31.10.2026", "9999-12-31", "31.12.9999", "\n", "\r\n"},
		"American Excel":   {"site", "\uFEFFSite", "1200.5", `"1,200.50"`, "2026-03-01", "3/1/2026", "2026-10-31", "10/31/2026 12:00 AM", "007", `="007"`},
		"title and footer": {"site", "All meters\n\nsite", "31,\n", "31,\n\nExported by the billing system\n"},
		"padding":          {",", " , "},
		"no end":           {"9999-12-31", "N/A"},
		"a row twice":      {"S2,", "007,E-1,power,0.0250,2026-03-01,2026-10-31,Zürich\nS2,"},
	} {
		if got := loaded(t, saved(t, strings.NewReplacer(pairs...).Replace(cleanFile))); got != cleanCatalog {
			t.Errorf("%s gave\n%s", name, got)
		}
	}
	latin := saved(t, strings.ReplaceAll(cleanFile, "ü", "\xfc"))
	if got := loaded(t, latin); !strings.Contains(got, "line 2") || !strings.Contains(got, "set readings.catalog.encoding") {
		t.Errorf("without its encoding: %s", got)
	}
	if latin.Encoding = "windows-1252"; loaded(t, latin) != cleanCatalog {
		t.Errorf("with its encoding: %s", loaded(t, latin))
	}
}

func TestACatalogReadsTheSameFromEveryDatabase(t *testing.T) {
	for _, db := range testenv.Databases(t) {
		for _, statement := range []string{
			"CREATE TABLE meter (site CHAR(8), serial VARCHAR(9), type VARCHAR(9), factor DECIMAL(10,3), placed DATE, removed DATE, region VARCHAR(9))",
			"INSERT INTO meter VALUES ('007', 'E-1', 'power', 0.025, '2026-03-01', '2026-10-31', 'Zürich'), ('S2', 'E-2', NULL, 1200.5, NULL, '9999-12-31', NULL)",
		} {
			_, err := db.DB.ExecContext(t.Context(), statement)
			must(t, err)
		}
		catalog := CatalogConfig{
			DSN:   setting.Secret(db.DSN),
			Query: `SELECT site, serial AS meter, type, factor AS multiplier, placed AS "from", removed AS "until", region FROM meter`,
		}
		if got := loaded(t, catalog); got != cleanCatalog {
			t.Errorf("%s gave\n%s", db.Kind, got)
		}
		if catalog.Query = "SELECT site FROM metre"; !strings.Contains(loaded(t, catalog), "metre") {
			t.Errorf("%s gave %s for a table that does not exist", db.Kind, loaded(t, catalog))
		}
	}
}

func TestACellThatCannotBeTrustedIsNamedAndNeverGuessed(t *testing.T) {
	for text, want := range map[string]string{
		"site;multiplier\nS1;1.000\n":                    `S1/  x0 .. map[]` + "\n" + `Line 2 of the file in readings.catalog, for the site "S1", has the multiplier "1.000", whose mark`,
		"site;multiplier\nS1;1.000\nS2;0,5\n":            "S1/  x1000 ",
		"site;multiplier\nS1;1.125\nS2;0.5\n":            "S1/  x1.125 ",
		"site,multiplier\nS1,1.125\n":                    "S1/  x1.125 ",
		"site,multiplier\nS1,\"1,125\"\n":                `"1,125", whose mark`,
		"site,multiplier\nS1,1.125\nS2,\"0,5\"\n":        `"1.125", whose mark`,
		"site,multiplier\nS1,0\n":                        "not a number other than 0",
		"site,from\nS1,01/02/2026\n":                     `has "01/02/2026" as its from, which can be two dates`,
		"site,from,until\nS1,01/02/2026,13/02/2026\n":    "2026-02-01T00-05..2026-02-14T00-05",
		"site,from\nS1,1/2/2026\nS2,13/2/26\nS3,2/13/26": `has "1/2/2026" as its from, which can be two dates`,
		"site,until\nS1,46326\n":                         `has "46326" as its until, which is not a date`,
		"site,until\nS1,2026\n":                          `has "2026" as its until, which is not a date`,
		"site,from,until\nS1,2026-03-02,2026-03-01\n":    "has an until that is before its from",
		"site,type\nS1,gas\n":                            `has the type "gas", which is not in readings.types`,
		"site,region\nS1,north\nS1,south\n":              `Line 3 of the file in readings.catalog, for the site "S1", has another region than the earlier row`,
		"site,region\n,north\nS1,south\n":                "Line 2 of the file in readings.catalog names no site",
		"name,region\nS1,north\n":                        `a column must be named site, meter or address, but the columns are ["name" "region"]`,
		"site,region,Region\nS1,a,b\n":                   `error: there are two columns named "Region"`,
		"site,Multiplier (CT)\nS1,40\n":                  `error: the column "Multiplier (CT)" would be a label`,
		"site,multipler\nS1,40\n":                        `error: the column "multipler" would be a label`,
		"site,multiplier,old multiplier\nS1,40,20\n":     "x40 .. map[old multiplier:20]",
		"site,multiplier\nS1,0,5\n":                      "line 2: has more cells than the header",
		"":                                               "the file is empty",
	} {
		if got := loaded(t, saved(t, text)); !strings.Contains(got, want) {
			t.Errorf("%q gave\n%s\nwant %s", text, got, want)
		}
	}
}

func TestACatalogWithTooManyRowsIsRefused(t *testing.T) {
	defer func(limit int) { maxRows = limit }(maxRows)
	maxRows = 1
	if got := loaded(t, saved(t, cleanFile)); !strings.Contains(got, "more than 1 rows") {
		t.Errorf("got %s", got)
	}
}

func TestCheckFailsForABadRow(t *testing.T) {
	must(t, open(t, saved(t, cleanFile)).Check(t.Context()))
	err := open(t, saved(t, "site,type\n"+strings.Repeat("S1,gas\n", 25))).Check(t.Context())
	if text := fmt.Sprint(err); !strings.Contains(text, "Line 21 ") || !strings.HasSuffix(text, "the catalog has 5 more faults") {
		t.Errorf("got %v", err)
	}
}

func TestAFileThatIsStillBeingWrittenIsNotBelieved(t *testing.T) {
	t.Parallel()
	catalog := CatalogConfig{File: filepath.Join(t.TempDir(), "meters.csv")}
	synctest.Test(t, func(t *testing.T) {
		write := func(text string) {
			if err := errors.Join(os.WriteFile(catalog.File, []byte(text), 0o600), os.Chtimes(catalog.File, time.Now(), time.Now())); err != nil {
				t.Error(err)
			}
		}
		write(cleanFile[:strings.Index(cleanFile, "S2")])
		time.AfterFunc(settleTime/2, func() { write(cleanFile) })
		if got := loaded(t, catalog); got != cleanCatalog {
			t.Errorf("got\n%s", got)
		}
	})
}
