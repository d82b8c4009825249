package report

import (
	"context"
	"regexp"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/keyfile"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

// CatalogConfig says where to find the keys that exist in one category.
type CatalogConfig struct {
	// DSN is the database's URL. Either it or Files is required.
	DSN setting.Secret `key:"dsn"`
	// Query selects the key, then optionally its creation time and its group. Required with DSN.
	Query string `key:"query"`
	// Files has patterns of YAML, properties, JSON or CSV files that define the keys.
	Files []string `key:"files"`
	// Prefix goes before each key from a file, and Group is the group of those keys. In both,
	// {dir} is the name of the file's folder, and {file} is its name without the extension.
	// Default: none.
	Prefix string `key:"prefix"`
	Group  string `key:"group"`
	// Refresh is how long a result is used. Default: 5m. Less shows new keys sooner, and
	// runs the query or reads the files more often.
	Refresh time.Duration `key:"refresh"`
}

// DefaultCatalogConfig returns the defaults of one catalog.
func DefaultCatalogConfig() CatalogConfig { return CatalogConfig{Refresh: 5 * time.Minute} }

// Validate returns a *setting.Error for the first wrong key of the category's catalog.
func (c CatalogConfig) Validate(category string) error {
	key := "usage.catalogs." + category
	validateSource := c.validateQuery
	if len(c.Files) > 0 {
		validateSource = c.validateFiles
	}
	if err := validateSource(key); err != nil {
		return err
	}
	if c.Refresh <= 0 {
		return setting.Errorf(key+".refresh", "must be a duration above 0, such as 5m")
	}
	return nil
}

func (c CatalogConfig) validateQuery(key string) error {
	if c.DSN == "" {
		return setting.Errorf(key+".dsn", "is required, unless %s.files names the files that define the keys", key)
	}
	if err := sqldb.CheckDSN(string(c.DSN)); err != nil {
		return setting.Errorf(key+".dsn", "%w", err)
	}
	if strings.TrimSpace(c.Query) == "" {
		return setting.Errorf(key+".query", "is required: a SELECT of the key, then optionally its creation time and group")
	}
	if c.Prefix != "" || c.Group != "" {
		return setting.Errorf(key, "takes prefix and group only with files; with dsn, put them in the query")
	}
	return nil
}

var placeholder = regexp.MustCompile(`\{[^{}]*\}`)

func (c CatalogConfig) validateFiles(key string) error {
	if c.DSN != "" || c.Query != "" {
		return setting.Errorf(key+".files", "takes the place of dsn and query; set one or the other")
	}
	for _, pattern := range c.Files {
		if err := keyfile.CheckPattern(pattern); err != nil {
			return setting.Errorf(key+".files", "%w", err)
		}
	}
	for _, field := range [][2]string{{".prefix", c.Prefix}, {".group", c.Group}} {
		for _, name := range placeholder.FindAllString(field[1], -1) {
			if name != "{dir}" && name != "{file}" {
				return setting.Errorf(key+field[0], "has %s, but only {dir} and {file} can be replaced", name)
			}
		}
	}
	return nil
}

// loader returns a function that loads the catalog. It must not be called twice at once.
func (c CatalogConfig) loader(zone *time.Location) func(context.Context) ([]Entry, error) {
	if len(c.Files) > 0 {
		return newFileCatalog(c, zone).load
	}
	return func(ctx context.Context) ([]Entry, error) { return load(ctx, c, zone) }
}
