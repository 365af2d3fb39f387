package driver

import (
	"fmt"
	"math"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/report"
	"github.com/shuffled/shuffled/loadtest/internal/result"
)

// Section returns a result as part of a report.
func Section(r *result.Result) report.Section {
	s := report.Section{Title: r.Scenario, About: r.About, Error: r.Error}
	for _, c := range r.Checks {
		s.Checks = append(s.Checks, report.Check{Name: c.Name, Value: c.Unit.Format(c.Value), Target: c.Goal(), OK: c.OK()})
	}
	if len(r.Runs) == 0 {
		return s
	}
	head, rows := r.Table()
	s.Tables = []report.Table{{Title: "Runs", Header: head, Rows: rows}}

	rates := report.Timeline{Title: "Rate at the consumers, warm-up included", Unit: "records/s"}
	latency := report.Percentiles{Title: "Latency"}
	shares := report.Shares{Title: "Each consumer's share"}
	for _, run := range r.Runs {
		if len(run.Timeline) > 1 && rates.Step == 0 {
			rates.Step = time.Duration((run.Timeline[1].X - run.Timeline[0].X) * 1e9).Round(time.Millisecond)
		}
		rates.Series = append(rates.Series, report.Series{Name: run.Name, Values: resample(run.Timeline, rates.Step)})

		series := report.Series{Name: run.Name}
		for i, p := range run.Percentiles {
			series.Values = append(series.Values, 1000*p.Y)
			if i == len(latency.Labels) {
				latency.Labels = append(latency.Labels, fmt.Sprint("p", p.X))
			}
		}
		latency.Series = append(latency.Series, series)
		shares.Series = append(shares.Series, report.Series{Name: run.Name, Values: run.Shares})
		if run.Settings != "" {
			s.Settings = append(s.Settings, report.Fact{Name: run.Name, Value: run.Settings})
		}
	}
	if len(r.Runs) > 1 && len(r.Columns) > 0 {
		s.Plots = append(s.Plots, sideBySide(r, r.Columns[0]))
	}
	s.Plots = append(s.Plots, rates, latency, shares)
	return s
}

// resample returns a timeline's values at steps that need not be its own, since
// runs of different lengths share a plot.
func resample(points []result.Point, step time.Duration) (values []float64) {
	if len(points) < 2 {
		return nil
	}
	own := points[1].X - points[0].X
	for at := step.Seconds() / 2; at < own*float64(len(points)); at += step.Seconds() {
		values = append(values, points[min(int(at/own), len(points)-1)].Y)
	}
	return values
}

// sideBySide compares the runs by one metric.
func sideBySide(r *result.Result, c result.Column) report.Bars {
	units := map[result.Unit]string{
		result.Fraction: "%", result.Seconds: "s", result.Bytes: "bytes",
		result.PerSecond: "records/s", result.BytesPerSecond: "bytes/s",
	}
	bars := report.Bars{Title: "The runs side by side", Unit: units[c.Unit], Groups: []string{c.Metric}}
	for _, run := range r.Runs {
		v, ok := run.Metrics[c.Metric]
		if !ok {
			v = math.NaN()
		} else if c.Unit == result.Fraction {
			v *= 100
		}
		bars.Series = append(bars.Series, report.Series{Name: run.Name, Values: []float64{v}})
	}
	return bars
}
