package page

import (
	"bytes"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/go-analyze/charts"
)

// ui/chart.js knows these two as well.
const (
	// maxPoints keeps a chart's URL within the 8 KB that proxies allow.
	maxPoints = 1500
	// fullHeight is the level of a point at the top of the chart.
	fullHeight = 999
)

const (
	minSide, maxSide = 50, 4000
	// The library rounds to whole units, so each pixel is made several.
	unitsPerPixel = 8
	// Up to so many points, a line shows a dot at each.
	dottedPoints = 60
)

// ink stands out from both the light and the dark page.
var ink = charts.ColorFromHex("#2f9c95")

// chart is a plot with no text. The page scales the values and writes the labels,
// so no figure or name passes through this route, which has no token.
type chart struct {
	bars          bool
	width, height int
	levels        []float64 // the library's null value marks a gap
}

func serveChart(w http.ResponseWriter, r *http.Request) {
	c, err := parseChart(r.URL.Query())
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	svg, err := c.draw()
	if err != nil {
		http.Error(w, "drawing the chart: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "image/svg+xml")
	w.Header().Set("Content-Security-Policy", "default-src 'none'; style-src 'unsafe-inline'")
	w.Header().Set("Cache-Control", "private, max-age=3600")
	_, _ = w.Write(svg) // the browser has gone
}

func parseChart(query url.Values) (c chart, err error) {
	kind := query.Get("kind")
	if c.bars = kind == "bars"; !c.bars && kind != "line" {
		return c, errors.New("kind must be bars or line")
	}
	if c.width, err = whole("width", query.Get("width"), minSide, maxSide); err != nil {
		return c, err
	}
	if c.height, err = whole("height", query.Get("height"), minSide, maxSide); err != nil {
		return c, err
	}
	for text := range strings.SplitSeq(query.Get("levels"), "_") {
		if len(c.levels) == maxPoints {
			return c, fmt.Errorf("levels may have at most %d points", maxPoints)
		}
		if text == "" {
			c.levels = append(c.levels, charts.GetNullValue())
			continue
		}
		level, err := whole("each of levels", text, 0, fullHeight)
		if err != nil {
			return c, err
		}
		c.levels = append(c.levels, float64(level))
	}
	return c, nil
}

func whole(name, text string, least, most int) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < least || n > most {
		return 0, fmt.Errorf("%s must be a whole number from %d to %d", name, least, most)
	}
	return n, nil
}

// draw gives each point an equal column, and centres it there.
func (c chart) draw() ([]byte, error) {
	theme := charts.GetDefaultTheme().WithBackgroundColor(charts.ColorTransparent).WithSeriesColors([]charts.Color{ink})
	width := c.width * unitsPerPixel
	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: width, Height: c.height * unitsPerPixel})
	across := charts.CategoryAxisOption{Show: new(false), Labels: make([]string, len(c.levels))}
	up := []charts.ValueAxisOption{{Show: new(false), Min: new(0.0), Max: new(float64(fullHeight))}}

	var err error
	if c.bars {
		bars := charts.NewBarChartOptionWithData([][]float64{c.levels})
		bars.Theme, bars.CategoryAxis, bars.ValueAxis, bars.Padding = theme, across, up, charts.Box{IsSet: true}
		bars.BarSize = min(0.72, float64(len(c.levels))/8)
		err = painter.BarChart(bars)
	} else {
		line := charts.NewLineChartOptionWithData([][]float64{c.levels})
		inset := 0
		// The library centres a lone point, but runs a line from edge to edge.
		if across.BoundaryGap = new(len(c.levels) == 1); len(c.levels) > 1 {
			inset = width / len(c.levels) / 2
		}
		line.Theme, line.XAxis, line.YAxis, line.Padding = theme, across, up, charts.Box{Left: inset, Right: inset, IsSet: true}
		line.LineStrokeWidth = 1.75 * unitsPerPixel
		line.Symbol = charts.Symbol{Shape: charts.SymbolNone}
		if len(c.levels) <= dottedPoints {
			line.Symbol = charts.Symbol{Shape: charts.SymbolDot, Size: 2.5 * unitsPerPixel}
		}
		err = painter.LineChart(line)
	}
	if err != nil {
		return nil, err
	}
	svg, err := painter.Bytes()
	// When the window is resized, the plot must stretch with its axes, or it would show other values.
	return bytes.Replace(svg, []byte("<svg "), []byte(`<svg preserveAspectRatio="none" `), 1), err
}
