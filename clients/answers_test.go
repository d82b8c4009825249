package clients_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/tallymeter/tallymeter/internal/testenv/apptest"
)

// answers is what the API says of a producer's topics.
type answers struct {
	sums   map[name]uint64
	gauges map[name]float64
	series map[[3]string]string // each one's points
}

func pointText(r reading) string {
	return fmt.Sprintf("%d %q %q %q\n", r.Time.UnixMilli(), r.Value, r.Values, r.Attributes)
}

// expectedAnswers relies on the script, in which a later reading of a series is for the same slot.
func (s script) expectedAnswers() answers {
	published, _ := s.expected()
	want := answers{published.sums, published.gauges, map[[3]string]string{}}
	for _, r := range s.Readings {
		if series := [3]string{r.Site, r.Meter, r.Address}; r.Erase {
			delete(want.series, series)
		} else {
			want.series[series] = pointText(r)
		}
	}
	return want
}

// ask runs a consumer until it has read the stack's topics.
func ask(t *testing.T, stack *apptest.Stack) answers {
	server := stack.Start()
	defer server.Stop()
	server.CatchUp()
	server.Expect("/v1/status", "rejected", "{}")

	got := answers{map[name]uint64{}, map[name]float64{}, map[[3]string]string{}}
	for _, category := range server.Get("/v1/usage").Get("categories").Array() {
		route := "/v1/usage/" + category.Str
		for _, row := range server.Get(route + "/report?state=active&limit=0").Get("keys").Array() {
			got.sums[name{category.Str, row.Get("key").Str}] = row.Get("count").Uint()
		}
		for _, row := range server.Get(route + "/gauges").Get("gauges").Array() {
			got.gauges[name{category.Str, row.Get("key").Str}] = row.Get("value").Float()
		}
	}
	for _, series := range server.Get("/v1/readings").Get("series").Array() {
		for _, point := range series.Get("points").Array() {
			got.series[[3]string{series.Get("site").Str, series.Get("meter").Str, series.Get("address").Str}] += pointText(reading{
				Time: point.Get("time").Time(), Value: point.Get("value").Raw, Values: texts(point.Get("values")), Attributes: texts(point.Get("attributes")),
			})
		}
	}
	return got
}

// texts keeps a number's digits as they were sent.
func texts(object gjson.Result) map[string]string {
	named := map[string]string{}
	for name, value := range object.Map() {
		if named[name] = value.Raw; strings.HasPrefix(value.Raw, `"`) {
			named[name] = value.Str
		}
	}
	return named
}
