package page

import (
	"fmt"
	"math"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func get(path string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	Handler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, path, nil))
	return reply
}

func TestEveryFileThatThePageNamesIsServed(t *testing.T) {
	named := regexp.MustCompile(`(?:"ui/|from '\./)([\w.]+)`)
	seen := map[string]bool{}
	for queue := []string{"/"}; len(queue) > 0; queue = queue[1:] {
		reply := get(queue[0])
		if reply.Code != http.StatusOK || !strings.Contains(reply.Header().Get("Content-Security-Policy"), "default-src 'none'") {
			t.Fatalf("%s: status %d, headers %v", queue[0], reply.Code, reply.Header())
		}
		for _, match := range named.FindAllStringSubmatch(reply.Body.String(), -1) {
			if !seen[match[1]] {
				seen[match[1]], queue = true, append(queue, "/ui/"+match[1])
			}
		}
	}
	entries, err := files.ReadDir("ui")
	if err != nil {
		t.Fatal(err)
	}
	for _, entry := range entries {
		if !seen[entry.Name()] && entry.Name() != "index.html" {
			t.Errorf("nothing uses %s", entry.Name())
		}
	}
}

// The page lays labels and the cursor over the image, so it relies on where points land.
func TestChartCentresPointsAndBreaksAtGaps(t *testing.T) {
	svg := get("/ui/chart?kind=line&width=600&height=100&levels=0_999__333_666_").Body.String()
	pixels := func(text string) int {
		units, err := strconv.ParseFloat(text, 64)
		if err != nil {
			t.Fatal(err)
		}
		return int(math.Round(units / unitsPerPixel))
	}
	var got []string
	for _, step := range regexp.MustCompile(`([ML]) ([\d.]+) ([\d.]+)`).FindAllStringSubmatch(svg[strings.Index(svg, "/>"):], -1) {
		got = append(got, fmt.Sprint(step[1], pixels(step[2]), ",", pixels(step[3])))
	}
	if want := "M50,100 L150,0 M350,67 L450,33"; !strings.Contains(strings.Join(got, " "), want) {
		t.Errorf("the line is %v, want %s in %s", got, want, svg)
	}
}

func TestChartStretchesWithItsAxes(t *testing.T) {
	tag, _, _ := strings.Cut(get("/ui/chart?kind=bars&width=600&height=100&levels=5").Body.String(), ">")
	if !strings.Contains(tag, `preserveAspectRatio="none"`) || !strings.Contains(tag, "viewBox=") {
		t.Errorf("the image begins %s", tag)
	}
}

func TestChartMarksAPointBetweenGaps(t *testing.T) {
	levels := strings.Repeat("5_", dottedPoints) + "_7__5_5"
	if svg := get("/ui/chart?kind=line&width=600&height=100&levels=" + levels).Body.String(); strings.Count(svg, "<circle") != 1 {
		t.Errorf("want one dot in %s", svg)
	}
}

func TestChartBounds(t *testing.T) {
	const size = "&width=300&height=100&levels="
	for query, want := range map[string]string{
		"kind=bars" + size + "0":                                   "<svg",
		"kind=line" + size + "999":                                 "<svg",
		"kind=line" + size + "__":                                  "<svg",
		"kind=bars" + size + "1" + strings.Repeat("_1", 1499):      "<svg",
		"kind=bars" + size + "1" + strings.Repeat("_1", maxPoints): "at most 1500",
		"kind=pie" + size + "1":                                    "kind must",
		"kind=bars" + size + "1000":                                "each of levels",
		"kind=bars" + size + "NaN":                                 "each of levels",
		"kind=bars&width=40000&height=100&levels=1":                "width must",
	} {
		reply := get("/ui/chart?" + query)
		if !strings.Contains(reply.Body.String(), want) || (reply.Code == http.StatusOK) != (want == "<svg") {
			t.Errorf("%.60s: status %d, %.100s; want %q", query, reply.Code, reply.Body, want)
		}
	}
}
