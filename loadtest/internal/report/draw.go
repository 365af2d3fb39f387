package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/dustin/go-humanize"
	"github.com/go-analyze/charts"
)

const (
	plotWidth      = 560
	plotHeight     = 290
	wideWidth      = 1140
	imageWidth     = 980
	imageHeight    = plotHeight + 60
	legendWidth    = 190
	fontSize       = 9.5
	maxTicks       = 11
	smallestMillis = 0.001 // a logarithmic scale has no zero
)

// seriesColors start with Okabe and Ito's, which colour-blind readers can tell apart.
var seriesColors = []string{
	"#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#8c8c8c", "#7b5ea7", "#b5a800", "#3d3d3d",
	"#8c564b",
}

// palette remembers which colour each series name was given.
type palette map[string]string

func (p palette) color(name string) string {
	if _, ok := p[name]; !ok {
		p[name] = seriesColors[len(p)%len(seriesColors)]
	}
	return p[name]
}

func (p palette) theme(series []Series) charts.ColorPalette {
	var colors []charts.Color
	for _, s := range series {
		colors = append(colors, charts.ColorFromHex(p.color(s.Name)))
	}
	return charts.MakeTheme(charts.ThemeOption{
		AxisStrokeColor:    charts.ColorFromHex("#9aa3ad"),
		AxisSplitLineColor: charts.ColorFromHex("#e6e9ed"),
		BackgroundColor:    charts.ColorWhite,
		TextColor:          charts.ColorFromHex("#30363d"),
		SeriesColors:       colors,
	})
}

// frame is what line and bar charts have in common.
type frame struct {
	theme   charts.ColorPalette
	padding charts.Box
	title   charts.TitleOption
	legend  charts.LegendOption
	font    charts.FontStyle
}

// draw returns an svg element. Only a standalone one has its title and legend:
// the page sets those as text, which wraps better.
func (f figure) draw(colors palette, standalone bool) ([]byte, error) {
	if f.points() > len(f.labels) {
		return nil, fmt.Errorf("plot %q has %d values for %d labels", f.Title, f.points(), len(f.labels))
	}
	fr := frame{theme: colors.theme(f.series), padding: charts.NewBox(8, 8, 16, 8), font: charts.FontStyle{FontSize: fontSize}}
	fr.legend.Show = charts.Ptr(false)
	size := charts.PainterOptions{OutputFormat: charts.ChartOutputSVG, Width: plotWidth, Height: plotHeight}
	switch {
	case standalone:
		size.Width, size.Height = imageWidth, imageHeight
		fr.padding = charts.NewBox(16, 16, legendWidth+16, 16)
		fr.title = charts.TitleOption{Text: f.Title + " (" + f.Unit + ")", FontStyle: charts.FontStyle{FontSize: 12}}
		fr.legend = charts.LegendOption{
			FontStyle: fr.font, Symbol: charts.SymbolSquare, Vertical: charts.Ptr(true),
			Offset: charts.OffsetStr{Left: strconv.Itoa(imageWidth - legendWidth - 20), Top: "50"},
		}
	case f.Wide():
		size.Width = wideWidth
	}
	painter := charts.NewPainter(size)
	var err error
	if f.kind == bars || f.kind == relativeBars {
		err = painter.BarChart(f.barChart(fr, size.Width))
	} else {
		err = painter.LineChart(f.lineChart(fr))
	}
	if err != nil {
		return nil, fmt.Errorf("plot %q: %w", f.Title, err)
	}
	return painter.Bytes()
}

// scaled returns s as it is drawn, one value for each label.
func (f figure) scaled(s Series) []float64 {
	values := make([]float64, len(f.labels))
	for i := range values {
		switch v := s.at(i); {
		case !present(v):
			values[i] = charts.GetNullValue()
		case f.kind == logLines:
			values[i] = math.Log10(max(v, smallestMillis))
		case f.kind == relativeBars && v != 0:
			values[i] = v / f.largestAt(i)
		default:
			values[i] = v
		}
	}
	return values
}

func (f figure) largestAt(i int) float64 {
	largest := 0.0
	for _, s := range f.series {
		if v := s.at(i); present(v) {
			largest = max(largest, math.Abs(v))
		}
	}
	return largest
}

// valueAxis runs from zero, or over whole decades, in round steps.
func (f figure) valueAxis(fr frame) []charts.ValueAxisOption {
	low, high := math.Inf(1), math.Inf(-1)
	for _, s := range f.series {
		for _, v := range f.scaled(s) {
			if v != charts.GetNullValue() {
				low, high = min(low, v), max(high, v)
			}
		}
	}
	axis := charts.ValueAxisOption{LabelFontStyle: fr.font, ValueFormatter: number}
	step := 1.0
	switch f.kind {
	case logLines:
		axis.ValueFormatter = func(v float64) string { return number(math.Pow(10, v)) }
	case relativeBars:
		low, high, step = 0, 1, 1.08
		axis.Show = charts.Ptr(false)
	default:
		low, high = min(low, 0), max(high*1.06, 0) // leaves room for a bar's label
		step = roundStep((high - low) / 6)
	}
	first := math.Floor(low / step)
	last := max(math.Ceil(high/step), first+1)
	axis.Min, axis.Max, axis.LabelCount = charts.Ptr(first*step), charts.Ptr(last*step), int(last-first)+1
	return []charts.ValueAxisOption{axis}
}

func (f figure) lineChart(fr frame) charts.LineChartOption {
	chart := charts.LineChartOption{
		Theme: fr.theme, Padding: fr.padding, Title: fr.title, Legend: fr.legend, LineStrokeWidth: 2,
		XAxis: charts.XAxisOption{Labels: f.labels, LabelFontStyle: fr.font},
		YAxis: f.valueAxis(fr),
	}
	chart.Symbol.Shape = charts.SymbolDot
	if f.ticks > 0 {
		chart.Symbol.Shape = charts.SymbolNone
		chart.XAxis.BoundaryGap = charts.Ptr(false)
		chart.XAxis.LabelCount = f.ticks
	}
	for _, s := range f.series {
		chart.SeriesList = append(chart.SeriesList, charts.LineSeries{Name: s.Name, Values: f.scaled(s)})
	}
	return chart
}

func (f figure) barChart(fr frame, width int) charts.BarChartOption {
	chart := charts.BarChartOption{
		Theme: fr.theme, Padding: fr.padding, Title: fr.title, Legend: fr.legend,
		CategoryAxis: charts.CategoryAxisOption{Labels: f.labels, LabelFontStyle: fr.font},
		ValueAxis:    f.valueAxis(fr),
		BarSize:      0.72,
	}
	for _, s := range f.series {
		chart.SeriesList = append(chart.SeriesList, charts.BarSeries{Name: s.Name, Values: f.scaled(s), Label: charts.SeriesLabel{
			Show:           charts.Ptr(f.roomFor(width) || f.kind == relativeBars),
			FontStyle:      charts.FontStyle{FontSize: fontSize - 1.5},
			LabelFormatter: barLabels(s),
		}})
	}
	return chart
}

// barLabels labels bars with their values before scaling. The library does not
// say which bar it is asking about, but asks once for each, in order.
func barLabels(s Series) charts.SeriesLabelFormatter {
	left := slices.DeleteFunc(slices.Clone(s.Values), func(v float64) bool { return !present(v) })
	return func(int, string, float64) (string, *charts.LabelStyle) {
		v := left[0]
		left = left[1:]
		return number(v), nil
	}
}

// roundStep returns the least 1, 2 or 5 times a power of ten that is at least v.
func roundStep(v float64) float64 {
	if v <= 0 {
		return 1
	}
	decade := math.Pow(10, math.Floor(math.Log10(v)))
	for _, m := range []float64{1, 2, 5} {
		if m*decade >= v {
			return m * decade
		}
	}
	return 10 * decade
}

// number prints three significant digits, with an SI prefix from 10,000 up.
func number(v float64) string {
	prefix := ""
	if math.Abs(v) >= 1e4 {
		v, prefix = humanize.ComputeSI(v)
	}
	decimals := 0
	if v != 0 {
		decimals = min(max(2-int(math.Floor(math.Log10(math.Abs(v)))), 0), 6)
	}
	scale := math.Pow10(decimals)
	return humanize.Ftoa(math.Round(v*scale)/scale) + prefix
}
