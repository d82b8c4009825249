package report

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"
)

// checkout is a folder of files and a catalog of them, with a clock that the test sets.
type checkout struct {
	*testing.T
	files    *fileCatalog
	catalogs *Catalogs
	now      time.Time
}

func newCheckout(t *testing.T, config CatalogConfig) *checkout {
	t.Chdir(t.TempDir())
	config.Refresh = time.Minute
	catalogs, err := OpenCatalogs(map[string]CatalogConfig{"config": config}, time.UTC, nil)
	if err != nil {
		t.Fatal(err)
	}
	c := &checkout{T: t, files: newFileCatalog(config, time.UTC), catalogs: catalogs, now: time.Date(2026, 3, 8, 12, 0, 0, 0, time.UTC)}
	c.files.now, c.files.settle = func() time.Time { return c.now }, func(context.Context) {}
	catalogs.sources["config"].load = c.files.load
	close(catalogs.sources["config"].tried)
	return c
}

func (c *checkout) write(path, text string) {
	c.Helper()
	for _, err := range []error{os.MkdirAll(filepath.Dir(path), 0o700), os.WriteFile(path, []byte(text), 0o600), os.Chtimes(path, c.now, c.now)} {
		if err != nil {
			c.Fatal(err)
		}
	}
}

// want refreshes the catalog, and checks its entries and the reason why it is stale.
func (c *checkout) want(entries, stale string) *Catalog {
	c.Helper()
	c.catalogs.refresh(c.Context(), "config", c.catalogs.sources["config"])
	catalog, err := c.catalogs.Get(c.Context(), "config")
	if err != nil {
		c.Fatal(err)
	}
	if got := showEntries(catalog.Entries); got != entries || (catalog.Stale == nil) != (stale == "") || !strings.Contains(fmt.Sprint(catalog.Stale), stale) {
		c.Fatalf("got %s (%v), want %s (%s)", got, catalog.Stale, entries, stale)
	}
	return catalog
}

func showEntries(entries []Entry) string {
	var shown []string
	for _, e := range entries {
		text := e.Key
		if len(e.Groups) > 0 {
			text += "(" + strings.Join(e.Groups, ",") + ")"
		}
		if !e.Created.IsZero() {
			text += e.Created.UTC().Format("@01-02")
		}
		shown = append(shown, text)
	}
	return strings.Join(shown, " ")
}

func TestFilesGiveTheirNamesToPrefixesAndGroups(t *testing.T) {
	c := newCheckout(t, CatalogConfig{Files: []string{"*/*"}, Prefix: "{file}:", Group: "{dir}"})
	c.write("shop/app.yml", "db: {url: x}")
	c.write("billing/app.properties", "db.url=x\nrate=1")
	c.write("{file}/v1.2.json", `{"a": [1]}`)
	c.write("lists/flags.csv", "dark,2026-01-02,web\nbeta")
	c.want("app:db.url(billing,shop) app:rate(billing) flags:beta(lists) flags:dark(web)@01-02 v1.2:a[0]({file})", "")
}

func TestABrokenFileNeverShortensTheCatalog(t *testing.T) {
	c := newCheckout(t, CatalogConfig{Files: []string{"*.yml", "*.csv"}})
	c.write("a.yml", "a: 1\nb: 2\n")
	c.write("c.csv", "c\n")
	c.want("a b c", "")
	c.write("a.yml", "a: 1\n---\nb: @\n")
	c.want("a b c", "a.yml: line 3: ")
	c.write("a.yml", "a: 1\n")
	c.write("c.csv", "c\nd,hunter2\n")
	if catalog := c.want("a b c", `c.csv: line 2: the creation time of key "d"`); strings.Contains(catalog.Stale.Error(), "hunter2") {
		t.Errorf("%v quotes a value", catalog.Stale)
	}
	c.write("c.csv", "c,46089\n")
	c.want("a b c", "write it as 2026-03-08")
	if err := os.Remove("c.csv"); err != nil {
		t.Fatal(err)
	}
	c.want("a b c", "no file matches")
	c.write("a.yml", "# nothing\n")
	c.write("c.csv", "key\n")
	c.want("a b c", "define no key")
	c.write("c.csv", "c\n")
	c.want("c", "")
}

func TestFilesThatAreBeingWrittenAreReadAgain(t *testing.T) {
	c := newCheckout(t, CatalogConfig{Files: []string{"*.yml"}})
	c.write("a.yml", "a: 1\n")
	c.files.settle = func(context.Context) { c.write("a.yml", "a: 1\nb: 2\n") }
	c.want("a b", "")
	text := "a: 1\n"
	c.write("a.yml", text)
	c.files.settle = func(context.Context) { text += "\n"; c.write("a.yml", text) }
	c.want("a b", "kept changing")
}

func TestAKeyIsAsOldAsItIsKnownToBe(t *testing.T) {
	c := newCheckout(t, CatalogConfig{Files: []string{"*.yml"}})
	written := c.now
	c.write("a.yml", "old: 1\n")
	c.now = c.now.AddDate(0, 1, 0)
	c.want("old", "")
	c.write("a.yml", "added: 1\n")
	c.want("added@04-08", "")
	c.now = c.now.Add(time.Hour)
	c.write("a.yml", "added: 1\nold: 1\n") // a short absence does not make a key new
	old := c.want("added@04-08 old", "").Entries[1]
	if warning := old.Warning(written.AddDate(0, 0, -1)); !strings.Contains(warning, "only since 2026-03-08") {
		t.Errorf("in a window that began before the file was written: %q", warning)
	}
	if warning := old.Warning(written.AddDate(0, 0, 1)); warning != "" {
		t.Errorf("in a window that began after the file was written: %q", warning)
	}
}

func TestCheckReadsFilesAndTheirSettings(t *testing.T) {
	c := newCheckout(t, CatalogConfig{Files: []string{"a.json"}})
	c.write("a.json", "{\n,}")
	files := []string{"a.json"}
	for want, config := range map[string]CatalogConfig{
		"usage.catalogs.config: a.json: line 2: ":          {Files: files},
		"usage.catalogs.config.files: takes the place":     {Files: files, Query: "SELECT 1"},
		"usage.catalogs.config.group: has {folder}":        {Files: files, Group: "{folder}"},
		"give one pattern for each choice":                 {Files: []string{"*.{yml,json}"}},
		"** alone":                                         {Files: []string{"**.yml"}},
		"takes prefix and group only with files":           {DSN: "sqlite:///a.db", Query: "SELECT 1", Prefix: "a"},
		"usage.catalogs.config.dsn: is required, unless u": {},
	} {
		config.Refresh = time.Minute
		catalogs, err := OpenCatalogs(map[string]CatalogConfig{"config": config}, time.UTC, nil)
		if err == nil {
			err = catalogs.Check(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestCheckTakesNoLongerForManyCatalogsOfFiles(t *testing.T) {
	newCheckout(t, CatalogConfig{Files: []string{"a.json"}}).write("a.json", `{"a": 1}`)
	configs := map[string]CatalogConfig{}
	for category := range strings.SplitSeq("abcde", "") {
		configs[category] = CatalogConfig{Files: []string{"a.json"}, Refresh: time.Minute}
	}
	catalogs, err := OpenCatalogs(configs, time.UTC, nil)
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		if err := catalogs.Check(t.Context()); err != nil || time.Since(start) != settleTime {
			t.Errorf("the check took %v on the fake clock: %v", time.Since(start), err)
		}
	})
}
