package demo

import (
	"github.com/tallymeter/tallymeter/internal/config"
	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/query/consumption"
)

// describeMeters gives the sample fleet its types, catalog and tariff. The meter X-7000 is left
// without a type, so that the page asks for one.
func describeMeters(cfg *config.Config, dsn string) {
	cfg.Readings.Types = map[string]consumption.Type{
		"power":              {Meters: []string{"E-*"}, Kind: consumption.Register, Every: "1d", Unit: "kWh"},
		"smart power":        {Meters: []string{"Q-*"}, Kind: consumption.Interval, Every: "15m", Unit: "kWh"},
		"power with solar":   {Meters: []string{"S-*"}, Kind: consumption.Net, Every: "1h", Unit: "kWh"},
		"water":              {Meters: []string{"W-*"}, Kind: consumption.Register, Every: "1d", Unit: "m³"},
		"water read by hand": {Meters: []string{"H-*"}, Kind: consumption.Register, Every: "1mo", Tolerance: "0", Unit: "m³"},
	}
	cfg.Readings.Catalog.DSN = setting.Secret(dsn)
	cfg.Readings.Catalog.Query = "SELECT site, meter, address, region, customer FROM meter"
	cfg.Readings.Tariffs = map[string]consumption.Tariff{"weekdays": {Bands: map[string]string{"day": "Mon-Fri 07:00-22:00"}}}
}
