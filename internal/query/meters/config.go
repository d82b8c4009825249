package meters

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/rows/csvfile"
)

// Config has the keys of readings that say what the series' numbers mean.
type Config struct {
	Types   map[string]consumption.Type
	Tariffs map[string]consumption.Tariff
	Catalog CatalogConfig
}

// CatalogConfig says where to find the list of meters. With neither DSN nor File, there is none.
type CatalogConfig struct {
	// DSN is the database's URL, and Query selects the rows from it.
	DSN   setting.Secret `key:"dsn"`
	Query string         `key:"query"`
	// File is a CSV file with a header, in place of DSN and Query.
	File string `key:"file"`
	// Encoding is that of File. Default: UTF-8.
	Encoding string `key:"encoding"`
	// Refresh is how long a result is used. Default: 5m. Less shows changes sooner, and
	// runs the query or reads the file more often.
	Refresh time.Duration `key:"refresh"`
}

// DefaultCatalogConfig returns the defaults, which name no catalog.
func DefaultCatalogConfig() CatalogConfig { return CatalogConfig{Refresh: 5 * time.Minute} }

func (c CatalogConfig) isSet() bool { return c.DSN != "" || c.File != "" }

// Validate returns a *setting.Error for the first wrong key.
func (c Config) Validate() error {
	if err := consumption.ValidateTypes(c.Types); err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(c.Tariffs)) {
		if err := c.Tariffs[name].Validate(name); err != nil {
			return err
		}
	}
	return c.Catalog.validate()
}

func (c CatalogConfig) validate() error {
	const key = "readings.catalog."
	switch {
	case c.File != "" && (c.DSN != "" || c.Query != ""):
		return setting.Errorf(key+"file", "takes the place of dsn and query; set one or the other")
	case c.DSN == "" && c.Query != "":
		return setting.Errorf(key+"dsn", "is required with a query")
	case c.DSN != "" && strings.TrimSpace(c.Query) == "":
		return setting.Errorf(key+"query", "is required: a SELECT with a column named site, meter or address")
	case c.Encoding != "" && c.File == "":
		return setting.Errorf(key+"encoding", "is only for a file")
	case c.isSet() && c.Refresh <= 0:
		return setting.Errorf(key+"refresh", "must be a duration above 0, such as 5m")
	}
	if c.DSN != "" {
		if err := sqldb.CheckDSN(string(c.DSN)); err != nil {
			return setting.Errorf(key+"dsn", "%w", err)
		}
	}
	if err := csvfile.CheckEncoding(c.Encoding); err != nil {
		return setting.Errorf(key+"encoding", "%w", err)
	}
	return nil
}

// StampOf returns a type's stamp, or its default.
func StampOf(t consumption.Type) string {
	if t.Stamp == "" && t.Kind == consumption.Interval {
		return "start"
	}
	return cmp.Or(t.Stamp, "end")
}
