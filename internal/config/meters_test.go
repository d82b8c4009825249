package config

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/tallymeter/tallymeter/internal/query/consumption"
	"github.com/tallymeter/tallymeter/internal/query/meters"
)

func TestTypesTariffsAndTheCatalogReadTheSameFromEverySource(t *testing.T) {
	want := meters.Config{
		Types: map[string]consumption.Type{"water": {
			Meters: []string{"W-*", "007"}, Kind: "register", Every: "1d", Tolerance: "0", Unit: "m3", Multiplier: "0.0010", Rollover: "100000", MaxPerHour: "2.5",
		}},
		Tariffs: map[string]consumption.Tariff{"home": {Bands: map[string]string{"day": "Mon-Fri 07:00-22:00, Sat"}, Holidays: []string{"2026-12-25"}}},
		Catalog: meters.CatalogConfig{File: "meters.csv", Refresh: 5 * time.Minute},
	}
	const yaml = `readings:
  types:
    water: {meters: [W-*, 007], kind: register, every: 1d, tolerance: 0, unit: m3, multiplier: 0.0010, rollover: 100000, max_per_hour: 2.5}
  tariffs:
    home: {bands: {day: "Mon-Fri 07:00-22:00, Sat"}, holidays: [2026-12-25]}
  catalog: {file: meters.csv}`
	properties, environ := "readings.tariffs.home.bands.day=Mon-Fri 07:00-22:00, Sat\n", []string{`TALLYMETER_READINGS_TARIFFS_HOME_BANDS={day: "Mon-Fri 07:00-22:00, Sat"}`}
	for key, value := range map[string]string{
		"types.water.meters": "W-*,007", "types.water.kind": "register", "types.water.every": "1d", "types.water.tolerance": "0", "types.water.unit": "m3",
		"types.water.multiplier": "0.0010", "types.water.rollover": "100000", "types.water.max_per_hour": "2.5",
		"tariffs.home.holidays": "2026-12-25", "catalog.file": "meters.csv",
	} {
		properties += "readings." + key + "=" + value + "\n"
		environ = append(environ, "TALLYMETER_READINGS_"+strings.ToUpper(strings.ReplaceAll(key, ".", "_"))+"="+value)
	}
	check := func(c Config, err error) {
		t.Helper()
		if got := c.Readings.Meters(); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("got %+v, %v", got, err)
		}
	}
	check(loadText(t, "app.yaml", yaml))
	check(loadText(t, "app.properties", properties))
	check(Load("", environ))
}

func TestAWrongKeyOfATypeTariffOrCatalogIsNamed(t *testing.T) {
	for text, want := range map[string]string{
		"types: {a: {unit: kWh}}":                                             "readings.types.a.kind",
		"types: {a: {kind: gauge}}":                                           "register, net, counter or interval",
		"types: {a: {kind: net, every: 15}}":                                  "readings.types.a.every",
		"types: {a: {kind: net, multiplier: '0,5'}}":                          "readings.types.a.multiplier",
		"types: {a: {kind: net, multipler: 2}}":                               "readings.types.a.multipler",
		"types: {a: {kind: net, rollover: 100}}":                              "only for the kind register",
		"types: {a: {kind: net, meters: [E*]}, b: {kind: net, meters: [E*]}}": "so has the type a",
		"tariffs: {t: {bands: {day: 07:00-22:00, night: 21:00-07:00}}}":       "overlaps the band day",
		"tariffs: {t: {bands: {day: 7am-10pm}}}":                              "readings.tariffs.t.bands.day",
		"tariffs: {t: {bands: {day: Mon}, holidays: [25/12/2026]}}":           "readings.tariffs.t.holidays",
		"catalog: {file: a.csv, query: SELECT 1}":                             "readings.catalog.file",
		"catalog: {query: SELECT 1}":                                          "readings.catalog.dsn",
		"catalog: {dsn: 'sqlite://a.db'}":                                     "readings.catalog.query",
		"catalog: {file: a.csv, encoding: klingon}":                           "readings.catalog.encoding",
		"catalog: {file: a.csv, refresh: 0s}":                                 "readings.catalog.refresh",
	} {
		if _, err := loadText(t, "app.yaml", "readings:\n  "+text); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
