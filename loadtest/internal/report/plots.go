package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Plot is a Timeline, Percentiles, Shares or Bars.
type Plot interface{ figure() figure }

// Series is one named line, or one colour of bars. NaN is a missing value.
// Within a section a name keeps its colour, and the first name to appear gets
// the strongest, so put the subject of a comparison before its baselines.
type Series struct {
	Name   string
	Values []float64
}

// Timeline plots values, such as rates, sampled every Step from time zero.
type Timeline struct {
	Title, Unit string
	Step        time.Duration
	Series      []Series
}

// Percentiles plots latencies in milliseconds, on a logarithmic scale.
type Percentiles struct {
	Title  string
	Labels []string // such as p50 and p99, one for each value of a series
	Series []Series
}

// Shares plots how each series divided its records among the consumers.
// Values are counts or rates, one for each consumer.
type Shares struct {
	Title  string
	Series []Series
}

// mostShares is the most consumers whose bars can be told apart.
const mostShares = 64

// Bars compares series side by side, in one or more groups.
type Bars struct {
	Title, Unit string
	Groups      []string // one for each value of a series
	Series      []Series
	// Relative scales each group to its own longest bar, for groups whose sizes
	// are far apart. The bars still carry their values.
	Relative bool
}

func (t Timeline) figure() figure {
	f := figure{Title: t.Title, Unit: t.Unit, kind: lines, series: t.Series}
	points := f.points()
	if points > maxTicks {
		// Run the axis on to a round time, so that every tick falls on one.
		perTick := int(roundStep(float64(points-1) / (maxTicks - 1)))
		f.ticks = (points-2)/perTick + 2
		points = (f.ticks-1)*perTick + 1
	}
	for i := range points {
		f.labels = append(f.labels, number((time.Duration(i)*t.Step).Seconds())+" s")
	}
	return f
}

func (p Percentiles) figure() figure {
	return figure{Title: p.Title, Unit: "ms, log scale", kind: logLines, labels: p.Labels, series: p.Series}
}

func (s Shares) figure() figure {
	f := figure{Title: s.Title, Unit: "% of records", kind: bars}
	for _, series := range s.Series {
		if n := len(series.Values); n > mostShares {
			f.Notes = append(f.Notes, fmt.Sprintf("%s is left out: its %d consumers are too many to draw.", series.Name, n))
			continue
		}
		for len(f.labels) < len(series.Values) {
			f.labels = append(f.labels, strconv.Itoa(len(f.labels)))
		}
		total := 0.0
		for _, v := range series.Values {
			if present(v) {
				total += v
			}
		}
		percent := slices.Clone(series.Values)
		for i := range percent {
			percent[i] = math.Round(1000*percent[i]/total) / 10 // finer would not fit on a bar
		}
		f.series = append(f.series, Series{series.Name, percent})
	}
	if len(f.labels) == 1 && f.Notes == nil {
		return figure{} // every run's one consumer has it all
	}
	return f
}

func (b Bars) figure() figure {
	f := figure{Title: b.Title, Unit: b.Unit, kind: bars, labels: b.Groups, series: b.Series}
	if len(b.Groups) == 1 && b.Groups[0] != "" {
		// The library sets a lone label at the axis's end, where it looks astray.
		f.Unit, f.labels = strings.TrimSuffix(b.Groups[0]+", "+b.Unit, ", "), []string{""}
	}
	if b.Relative {
		f.kind = relativeBars
	}
	return f
}

type kind int

const (
	lines kind = iota
	logLines
	bars
	relativeBars
)

// figure is what every plot comes down to. The template reads the exported fields.
type figure struct {
	Title, Unit string
	Notes       []string // on the series that are not drawn
	kind        kind
	labels      []string
	ticks       int // how many of the labels are shown; 0 is all
	series      []Series
}

// Wide reports whether the plot needs a row of the page to itself.
func (f figure) Wide() bool { return f.kind >= bars && !f.roomFor(plotWidth) }

// roomFor reports whether every bar can have a label at this width.
func (f figure) roomFor(width int) bool {
	const labelWidth, axisWidth = 30, 60
	return len(f.series)*len(f.labels)*labelWidth <= width-axisWidth
}

// points is the length of the longest series.
func (f figure) points() int {
	n := 0
	for _, s := range f.series {
		n = max(n, len(s.Values))
	}
	return n
}

func (f figure) empty() bool {
	return !slices.ContainsFunc(f.series, func(s Series) bool { return slices.ContainsFunc(s.Values, present) })
}

// at returns value i, or NaN past the end.
func (s Series) at(i int) float64 {
	if i >= len(s.Values) {
		return math.NaN()
	}
	return s.Values[i]
}

func present(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
