package admin

import (
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-analyze/charts"
)

// Chart is a drawing and its legend. The drawing holds only numbers and times:
// names stay out of it, for the page to show as text.
type Chart struct {
	SVG    string   `json:"svg"`
	Legend []string `json:"legend"`
	Colors []string `json:"colors"`
	// Note says what was left out.
	Note string `json:"note,omitempty"`
}

// line is one series of a chart. NaN leaves a gap.
type line struct {
	name, color string
	values      []float64
}

// hasLonePoint reports whether a value has no neighbour to draw a line to.
func (l line) hasLonePoint() bool {
	drawn := func(i int) bool { return i >= 0 && i < len(l.values) && drawable(l.values[i]) }
	for i := range l.values {
		if drawn(i) && !drawn(i-1) && !drawn(i+1) {
			return true
		}
	}
	return false
}

// The colours read well on both the light and the dark page.
const (
	blue  = "#3b82f6"
	red   = "#ef4444"
	green = "#10b981"
	amber = "#f59e0b"
)

// canvas is the size of a drawing in pixels, and the viewer's time zone.
type canvas struct {
	width, height int
	zone          *time.Location
}

// canvasFor reads the parameters width, height and zone, in minutes east of UTC.
func canvasFor(r *http.Request) (c canvas, err error) {
	c.width, err = intParameter(r, "width", 600, 150, 4000)
	if err != nil {
		return c, err
	}
	c.height, err = intParameter(r, "height", 150, 100, 1000)
	if err != nil {
		return c, err
	}
	minutes, err := intParameter(r, "zone", 0, -24*60, 24*60)
	c.zone = time.FixedZone("", minutes*60)
	return c, err
}

// plot draws lines over evenly spaced times, of which there are at least two.
func (c canvas) plot(times []time.Time, lines []line, axis charts.YAxisOption) (Chart, error) {
	var (
		chart  Chart
		data   [][]float64
		colors []charts.Color
	)
	for _, l := range lines {
		values := make([]float64, len(l.values))
		for i, v := range l.values {
			values[i] = v
			if !drawable(v) {
				values[i] = charts.GetNullValue()
			}
		}
		data = append(data, values)
		colors = append(colors, charts.ParseColor(l.color))
		chart.Legend = append(chart.Legend, l.name)
		chart.Colors = append(chart.Colors, l.color)
	}
	grey := charts.ParseColor("#8a94a6")
	font := charts.FontStyle{FontSize: 8.5, FontColor: grey}
	option := charts.NewLineChartOptionWithData(data)
	option.Theme = charts.MakeTheme(charts.ThemeOption{
		SeriesColors: colors, TextColor: grey, BackgroundColor: charts.ColorTransparent,
		AxisStrokeColor: grey.WithAlpha(110), AxisSplitLineColor: grey.WithAlpha(50),
	})
	option.Padding = charts.NewBox(2, 10, 12, 2)
	option.Symbol = charts.Symbol{Shape: charts.SymbolNone}
	if slices.ContainsFunc(lines, line.hasLonePoint) {
		option.Symbol = charts.Symbol{Shape: charts.SymbolDot, Size: 2}
	}
	option.LineStrokeWidth = 1.6
	option.FillArea = new(len(lines) <= 2)
	option.FillOpacity = 30
	option.XAxis = charts.XAxisOption{
		Labels: c.timeLabels(times), LabelCount: min(len(times), max(2, c.width/130)), BoundaryGap: new(false),
		LabelFontStyle: font,
	}
	axis.LabelFontStyle = font
	if axis.ValueFormatter == nil {
		axis.ValueFormatter = compact
	}
	option.YAxis = []charts.YAxisOption{axis}

	painter := charts.NewPainter(charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: c.width, Height: c.height})
	if err := painter.LineChart(option); err != nil {
		return Chart{}, err
	}
	svg, err := painter.Bytes()
	// The layout is measured in Roboto. Arial is as narrow, and is everywhere.
	chart.SVG = strings.ReplaceAll(string(svg), "sans-serif", "Arial,sans-serif")
	return chart, err
}

// drawable leaves out NaN, and values so large that an axis's span would overflow.
func drawable(v float64) bool { return math.Abs(v) < 1e300 }

func (c canvas) timeLabels(times []time.Time) []string {
	layout := "15:04"
	switch span := times[len(times)-1].Sub(times[0]); {
	case span < 10*time.Minute:
		layout = time.TimeOnly
	case span > 24*time.Hour:
		layout = "Jan 2 15:04"
	}
	texts := make([]string, len(times))
	for i, t := range times {
		texts[i] = t.In(c.zone).Format(layout)
	}
	return texts
}

// compact writes 1500000 as 1.5M.
func compact(v float64) string {
	suffix := ""
	for _, next := range []string{"k", "M", "G", "T", "P"} {
		if math.Abs(v) < 1000 {
			break
		}
		v /= 1000
		suffix = next
	}
	return strconv.FormatFloat(v, 'g', 4, 64) + suffix
}
