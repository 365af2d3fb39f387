// Package result holds what a scenario found, and prints it as a table or as
// JSON. It measures nothing, and leaves plots to package report.
package result

import (
	"cmp"
	"encoding/json"
	"io"
	"math"
	"slices"
)

// A Result is the outcome of one scenario.
type Result struct {
	Scenario string  `json:"scenario"`
	About    string  `json:"about,omitempty"`
	Checks   []Check `json:"checks"`
	Runs     []Run   `json:"runs"`
	// Error says why the scenario did not finish.
	Error string `json:"error,omitempty"`

	// Columns are the metrics that the table shows.
	Columns []Column `json:"-"`
}

// A Run is one variant of a scenario's workload, or a baseline.
type Run struct {
	Name     string `json:"name"`
	Baseline bool   `json:"baseline,omitempty"`
	// Settings is how it was made, in the words of a scenario file.
	Settings string `json:"settings,omitempty"`
	// Metrics are medians over the repeats, in seconds, bytes and fractions.
	// One that could not be measured is absent.
	Metrics map[string]float64 `json:"metrics"`
	// Rates has each repeat's records a second, to show the noise.
	Rates []float64 `json:"rates,omitempty"`
	// Shares has each consumer's fraction of the records.
	Shares []float64 `json:"shares,omitempty"`

	// The rest is for plots, and comes from the repeat with the median rate.
	Timeline    []Point `json:"-"` // seconds, and records a second
	Percentiles []Point `json:"-"` // percentile, and seconds
}

// A Point is one point of a curve.
type Point struct{ X, Y float64 }

// A Column names a metric and says how to print it.
type Column struct {
	Metric string
	Unit   Unit
}

// A Check compares a measured value with its target.
type Check struct {
	Name   string
	Value  float64 // NaN if it could not be measured, which fails
	Target float64
	AtMost bool // the target is a ceiling, not a floor
	Unit   Unit
}

// AtLeast returns a check that value reaches target.
func AtLeast(name string, value, target float64, unit Unit) Check {
	return Check{Name: name, Value: value, Target: target, Unit: unit}
}

// AtMost returns a check that value does not exceed target.
func AtMost(name string, value, target float64, unit Unit) Check {
	return Check{Name: name, Value: value, Target: target, AtMost: true, Unit: unit}
}

// OK reports whether the target is met.
func (c Check) OK() bool {
	if c.AtMost {
		return finite(c.Value) && c.Value <= c.Target
	}
	return finite(c.Value) && c.Value >= c.Target
}

// Goal returns the target as text, such as "at most 5 ms".
func (c Check) Goal() string { return c.bound() + " " + c.Unit.Format(c.Target) }

func (c Check) bound() string {
	if c.AtMost {
		return "at most"
	}
	return "at least"
}

// MarshalJSON writes a value that could not be measured as null.
func (c Check) MarshalJSON() ([]byte, error) {
	var value *float64
	if finite(c.Value) {
		value = &c.Value
	}
	return json.Marshal(struct {
		Name   string   `json:"name"`
		Value  *float64 `json:"value"`
		Target float64  `json:"target"`
		OK     bool     `json:"ok"`
		Bound  string   `json:"bound"`
	}{c.Name, value, c.Target, c.OK(), c.bound()})
}

// Missed counts the checks that failed.
func (r *Result) Missed() (n int) {
	for _, c := range r.Checks {
		if !c.OK() {
			n++
		}
	}
	return n
}

// WriteJSON writes the result as one line.
func (r *Result) WriteJSON(w io.Writer) error { return json.NewEncoder(w).Encode(r) }

// Summarise returns one run for its repeats: each metric's median, and the rest as in
// the repeat with the median rate. A metric that any repeat lacks is left out: a run
// that once failed to settle has no settling time.
func Summarise(repeats []Run) Run {
	all := func(metric string) (values []float64) {
		for _, r := range repeats {
			if v, ok := r.Metrics[metric]; ok {
				values = append(values, v)
			}
		}
		return values
	}
	byRate := func(a, b Run) int { return cmp.Compare(a.Metrics["rate"], b.Metrics["rate"]) }
	sum := slices.SortedStableFunc(slices.Values(repeats), byRate)[len(repeats)/2]
	sum.Rates, sum.Metrics = all("rate"), map[string]float64{}
	for metric := range repeats[0].Metrics {
		if values := all(metric); len(values) == len(repeats) {
			sum.Metrics[metric] = Median(values)
		}
	}
	return sum
}

// Median returns the middle value, or the mean of the middle two, or NaN if
// there are none.
func Median(values []float64) float64 {
	if len(values) == 0 {
		return math.NaN()
	}
	s := slices.Sorted(slices.Values(values))
	return (s[(len(s)-1)/2] + s[len(s)/2]) / 2
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
