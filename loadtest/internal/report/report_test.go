package report

import (
	"bytes"
	"encoding/xml"
	"errors"
	"flag"
	"io"
	"math"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"
)

var keep = flag.String("keep", "", "write the sample page and image to this folder, to look at")

// The figures in these samples are made up.
var sampleBars = Bars{
	Title: "Throughput", Unit: "million records/s", Groups: []string{"16 B", "100 B", "1 KiB"}, Relative: true,
	Series: []Series{
		{"subject", []float64{31.4, 7.21, 0.83}}, {"plain TCP", []float64{14.2, 6.7, 0.79}},
		{"third", []float64{17.6, 3.9, 0.46}}, {"fourth", []float64{10.2, 2.9, math.NaN()}},
		{"fifth", []float64{9, 2.5, 0.3}}, {"sixth, with a long name", []float64{3.7, 2.1, 0.35}},
		{"seventh, with a long name", []float64{3.2, 2, 0.34}}, {"eighth", []float64{0.5, 0.35, 0.19}},
	},
}

func samplePage() Page {
	var wave, flat []float64
	for i := range 120 {
		wave, flat = append(wave, 150e3+4e3*math.Sin(float64(i))), append(flat, 20e3)
	}
	return Page{Title: "Sample", Facts: []Fact{{"Command", "loadtest straggler"}, {"Hardware", "2 cores"}}, Sections: []Section{{
		Title: "straggler", About: "One consumer of four is ten times slower.",
		Checks: []Check{{"share of capacity", "0.98", ">= 0.95", true}, {"p99", "131 ms", "<= 120 ms", false}},
		Plots: []Plot{
			Timeline{"Rate over time", "records/s", 100 * time.Millisecond, []Series{{"load", wave}, {"round robin", flat[:100]}}},
			Percentiles{"Latency", []string{"p50", "p90", "p99", "p99.9"}, []Series{
				{"load", []float64{0.2, 30, 131, 150}}, {"round robin", []float64{900, 1800, 2100, 2200}},
			}},
			Shares{"Shares", []Series{{"load", []float64{50, 50, 50, 5}}, {"round robin", []float64{5, 5, 5, 5}}}},
			sampleBars,
			Bars{Title: "Rate", Unit: "records/s", Groups: []string{""}, Series: []Series{{"load", []float64{152e3}}, {"round robin", []float64{20e3}}}},
		},
		Tables: []Table{{Header: []string{"route", "records/s"}, Rows: [][]string{{"load", "152,000"}, {"round robin", "20,000"}}}},
	}, {Title: "chaos", Error: "the consumer exited"}}}
}

func render(t *testing.T, p Page) string {
	t.Helper()
	var b strings.Builder
	if err := Write(&b, p); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

// texts parses an image and returns the text that it shows.
func texts(t *testing.T, p Plot) []string {
	t.Helper()
	var b bytes.Buffer
	if err := WriteSVG(&b, p); err != nil {
		t.Fatal(err)
	}
	save(t, p.figure().Title+".svg", b.String())
	var found []string
	for d := xml.NewDecoder(&b); ; {
		token, err := d.Token()
		if errors.Is(err, io.EOF) {
			return found
		} else if err != nil {
			t.Fatal(err)
		}
		if text, ok := token.(xml.CharData); ok {
			found = append(found, string(text))
		}
	}
}

func save(t *testing.T, name, content string) {
	t.Helper()
	if *keep == "" {
		return
	}
	if err := os.WriteFile(filepath.Join(*keep, name), []byte(content), 0o644); err != nil {
		t.Fatal(err)
	}
}

func TestPageIsCompleteAndSelfContained(t *testing.T) {
	page := render(t, samplePage())
	save(t, "sample.html", page)
	if n := strings.Count(page, "<svg"); n != 5 {
		t.Errorf("%d plots, want 5", n)
	}
	for _, want := range []string{"1 of 2 checks missed", "1 did not finish", "&lt;= 120 ms", "the consumer exited", "152,000", "2 cores"} {
		if !strings.Contains(page, want) {
			t.Errorf("the page lacks %q", want)
		}
	}
	if ref := regexp.MustCompile(`<script|<link|src=|href="[^#]|url\(`).FindString(page); ref != "" {
		t.Errorf("the page depends on something else: %s", ref)
	}
}

func TestPlotsShowTheirValues(t *testing.T) {
	plots := samplePage().Sections[0].Plots
	for i, want := range [][]string{
		{"0 s", "4 s", "12 s", "150k", "round robin"},
		{"p99.9", "0.1", "1000"},
		{"32.3", "3.2", "25"},
		{"Throughput (million records/s)", "31.4", "0.19", "1 KiB"},
	} {
		got := texts(t, plots[i])
		for _, text := range want {
			if !slices.Contains(got, text) {
				t.Errorf("%T lacks %q among %q", plots[i], text, got)
			}
		}
	}
}

func TestNoRunIsLeftOutWithoutAWord(t *testing.T) {
	even := func(consumers int) []float64 { return slices.Repeat([]float64{1}, consumers) }
	wide := Series{"wide", even(mostShares + 1)}
	page := render(t, Page{Sections: []Section{{Plots: []Plot{
		Shares{Series: []Series{{"one", even(1)}, {"sixteen", even(16)}, wide}}, Shares{Series: []Series{wide}},
		Percentiles{Labels: []string{"p50"}, Series: []Series{{"timed", even(1)}, {"untimed", nil}}},
	}}}})
	for want, times := range map[string]int{"</i>one<": 1, "</i>sixteen<": 1, "wide is left out": 2, "untimed is left out": 1, "</i>untimed<": 0} {
		if got := strings.Count(page, want); got != times {
			t.Errorf("the page has %q %d times, want %d", want, got, times)
		}
	}
}

func TestNamesAreText(t *testing.T) {
	const name = `<b>R&D</b>`
	plot := Bars{Title: "Names", Unit: name, Groups: []string{name}, Series: []Series{{name, []float64{1}}}}
	if got := texts(t, plot); !slices.Contains(got, name) {
		t.Errorf("the image shows %q", got)
	}
	if page := render(t, Page{Title: name, Sections: []Section{{Title: name, Plots: []Plot{plot}}}}); strings.Contains(page, "<b>") {
		t.Error("a name became markup")
	}
}

func TestOddValuesAreDrawnOrLeftOut(t *testing.T) {
	labels := []string{"a", "b"}
	for _, values := range [][]float64{nil, {0}, {0, 0}, {math.NaN()}, {math.Inf(1), 1}, {-1, 1e18}, {1e-12}} {
		series := []Series{{"s", values}, {"none", nil}}
		page := render(t, Page{Sections: []Section{{Plots: []Plot{
			Timeline{Series: series}, Percentiles{Labels: labels, Series: series}, Shares{Series: append(series, Series{"pair", []float64{math.NaN(), math.NaN()}})},
			Bars{Groups: labels, Series: series}, Bars{Groups: labels, Series: series, Relative: true},
		}}}})
		if strings.Contains(page, "NaN") || strings.Contains(page, "<svg") != slices.ContainsFunc(values, present) {
			t.Errorf("%v is drawn wrongly", values)
		}
	}
}

func TestAValueWithoutALabelIsAnError(t *testing.T) {
	var b bytes.Buffer
	err := Write(&b, Page{Sections: []Section{{Plots: []Plot{Bars{Title: "rates", Series: []Series{{"s", []float64{1}}}}}}}})
	if err == nil || !strings.Contains(err.Error(), "rates") || b.Len() > 0 {
		t.Errorf("wrote %d bytes, %v", b.Len(), err)
	}
	if err := WriteSVG(&b, Bars{}); err == nil {
		t.Error("drew an image of nothing")
	}
}
