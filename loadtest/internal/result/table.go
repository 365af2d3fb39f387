package result

import (
	"bytes"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"
)

// A Unit says how a value is printed.
type Unit int

// The units.
const (
	Number Unit = iota
	Fraction
	Seconds
	Bytes
	PerSecond
	BytesPerSecond
)

// Format returns v to three significant digits, or "-" if it is not finite.
func (u Unit) Format(v float64) string {
	switch {
	case !finite(v):
		return "-"
	case u == Fraction:
		return digits(100*v) + "%"
	case u == Seconds && v > 0 && v < 10e-6:
		return digits(1e9*v) + " ns"
	case u == Seconds && math.Abs(v) < 1:
		return digits(1000*v) + " ms"
	case u == Seconds:
		return digits(v) + " s"
	case u == Bytes && v < 0:
		return "-" + u.Format(-v)
	case u == Bytes:
		return humanize.IBytes(uint64(v))
	case u == PerSecond:
		return scaled(v) + "/s"
	case u == BytesPerSecond:
		return scaled(v) + "B/s"
	case v == math.Trunc(v) && math.Abs(v) < 1<<53:
		return humanize.Comma(int64(v))
	}
	return digits(v)
}

func scaled(v float64) string {
	if v < 1 {
		return digits(v) + " "
	}
	v, prefix := humanize.ComputeSI(v)
	return digits(v) + " " + prefix
}

// digits rounds to three significant digits without turning to an exponent.
func digits(v float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(v, 'g', 3, 64), 64)
	return strconv.FormatFloat(rounded, 'f', -1, 64)
}

// sharesShown is the most consumers whose shares fit in a row one by one.
const sharesShown = 8

// WriteTable writes the runs and then the checks, for people to read.
func (r *Result) WriteTable(w io.Writer) error {
	var text bytes.Buffer
	fmt.Fprintln(&text, strings.TrimSuffix(r.Scenario+": "+r.About, ": "))
	t := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	row := func(cells ...string) { fmt.Fprintln(t, "  "+strings.Join(cells, "\t")) }

	head, rows := r.Table()
	if len(r.Runs) > 0 {
		fmt.Fprintln(t)
		row(head...)
	}
	for _, cells := range rows {
		row(cells...)
	}

	fmt.Fprintln(t)
	for _, c := range r.Checks {
		verdict := "ok"
		if !c.OK() {
			verdict = "MISSED"
		}
		row(verdict, c.Name, c.Unit.Format(c.Value), c.Goal())
	}
	fmt.Fprintln(t)
	if err := t.Flush(); err != nil {
		return err
	}
	_, err := text.WriteTo(w)
	return err
}

// Table returns the runs' figures as text.
func (r *Result) Table() (head []string, rows [][]string) {
	head = []string{"run"}
	for _, c := range r.Columns {
		head = append(head, c.Metric)
	}
	if slices.ContainsFunc(r.Runs, func(run Run) bool { return len(run.Shares) > 1 }) {
		head = append(head, "shares")
	}
	for _, run := range r.Runs {
		rows = append(rows, append(run.cells(r.Columns), "")[:len(head)])
	}
	return head, rows
}

func (r Run) cells(columns []Column) []string {
	cells := []string{r.Name}
	if r.Baseline {
		cells[0] += " (baseline)"
	}
	for _, c := range columns {
		v, ok := r.Metrics[c.Metric]
		if !ok {
			v = math.NaN()
		}
		cells = append(cells, c.Unit.Format(v))
	}
	switch {
	case len(r.Shares) > sharesShown:
		cells = append(cells, Fraction.Format(slices.Min(r.Shares))+" to "+Fraction.Format(slices.Max(r.Shares)))
	case len(r.Shares) > 1:
		var shares []string
		for _, s := range r.Shares {
			shares = append(shares, fmt.Sprintf("%.1f%%", 100*s))
		}
		cells = append(cells, strings.Join(shares, " "))
	}
	return cells
}
