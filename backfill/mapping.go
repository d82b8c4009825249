package backfill

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/tallymeter/tallymeter/internal/config/setting"
	"github.com/tallymeter/tallymeter/internal/rows"
	"github.com/tallymeter/tallymeter/schema"
)

// rowMapping returns the job's mapping, but for its Zone and Cutoff.
func (j Job) rowMapping() rows.Mapping {
	return rows.Mapping{
		Columns: rows.Columns(j.Columns), Usage: j.Kind == "usage",
		Constants: j.Constants, Only: j.Only, TimeFormat: j.TimeFormat, Decimal: j.Decimal,
	}
}

// validateMapping checks the keys that say how rows become records.
func (j Job) validateMapping(name string) error {
	mapping := j.rowMapping()
	given := map[string]bool{}
	for _, column := range mapping.Selected() {
		given[strings.TrimPrefix(column.Key, "columns.")] = true
	}
	hasTime := given["time"]
	for constant := range j.Constants {
		field, _, _ := strings.Cut(constant, ".")
		given[field] = true
	}
	hasAny := func(fields ...string) bool {
		return slices.ContainsFunc(fields, func(field string) bool { return given[field] })
	}
	canBeLists := []string{"id", "time", "site", "meter", "address", "key"}
	strayList := slices.ContainsFunc(slices.Collect(maps.Keys(j.Columns.Lists)), func(field string) bool { return !slices.Contains(canBeLists, field) })
	usage, series, content := mapping.Usage, hasAny("site", "meter", "address"), hasAny("value", "values", "attributes", "erase")
	const forMessages = "is for JSON messages, and a job's rows are flat"
	if err := firstFault(name, []jobFault{
		{!usage && j.Kind != "readings", "kind", "must be readings or usage"},
		{!hasTime, "columns.time", "is required"},
		{usage && !given["key"], "columns.key", "is required for usage"},
		{usage && (series || content), "columns", "a usage job takes only id, time, key, category, count, service and env"},
		{!usage && hasAny("key", "category", "count", "service", "env"), "columns", "key, category, count, service and env need kind: usage"},
		{!usage && !series, "columns", "needs site, meter or address, which name the series; constants can also give them"},
		{!usage && !content, "columns", "needs value, values or attributes"},
		{!distinctColumns(j.Columns.Values), "columns.values", "takes up to 32 different column names"},
		{!distinctColumns(j.Columns.Attributes), "columns.attributes", "takes up to 32 different column names"},
		{strayList, "columns", "only " + strings.Join(canBeLists, ", ") + " can be lists"},
		{j.Each != "", "each", forMessages},
		{j.Format != "", "format", forMessages},
	}); err != nil {
		return err
	}
	_, err := rows.NewDecoder(mapping, schema.Rules{})
	if wrong, ok := errors.AsType[*setting.Error](err); ok {
		if rest, isField := strings.CutPrefix(wrong.Key, "fields"); isField {
			wrong.Key = "columns" + rest
		}
		wrong.Key = "backfill.jobs." + name + "." + wrong.Key
	}
	return err
}
