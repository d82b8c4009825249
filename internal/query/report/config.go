package report

import (
	"strings"
	"time"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/conn/sqldb"
)

// CatalogConfig says where to find the keys that exist in one category.
type CatalogConfig struct {
	// DSN is the database's URL. Required.
	DSN setting.Secret `key:"dsn"`
	// Query selects the key, then optionally its creation time and its group. Required.
	Query string `key:"query"`
	// Refresh is how long a result is used. Default: 5m. Less shows new keys sooner, and
	// runs the query more often.
	Refresh time.Duration `key:"refresh"`
}

// DefaultCatalogConfig returns the defaults of one catalog.
func DefaultCatalogConfig() CatalogConfig { return CatalogConfig{Refresh: 5 * time.Minute} }

// Validate returns a *setting.Error for the first wrong key of the category's catalog.
func (c CatalogConfig) Validate(category string) error {
	key := "usage.catalogs." + category
	if err := sqldb.CheckDSN(string(c.DSN)); err != nil {
		return setting.Errorf(key+".dsn", "%w", err)
	}
	if strings.TrimSpace(c.Query) == "" {
		return setting.Errorf(key+".query", "is required: a SELECT of the key, then optionally its creation time and group")
	}
	if c.Refresh <= 0 {
		return setting.Errorf(key+".refresh", "must be a duration above 0, such as 5m")
	}
	return nil
}
