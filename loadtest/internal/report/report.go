// Package report draws results as one HTML page that needs no other file, no
// script and no network.
//
// It owns layout, colours and number formats. It leaves measuring, and judging
// a figure against its target, to its callers, who hand it plain data.
package report

import (
	"bytes"
	_ "embed"
	"errors"
	"fmt"
	"html/template"
	"io"
	"slices"
)

// Page is a whole report.
type Page struct {
	Title    string
	Facts    []Fact // the command, the hardware, the date
	Sections []Section
}

// Fact is one line about the run as a whole.
type Fact struct{ Name, Value string }

// Section is the result of one scenario. Every part but the title may be empty.
type Section struct {
	Title  string
	About  string // what was run, in a sentence or two
	Error  string // why the scenario did not finish
	Checks []Check
	Plots  []Plot
	Tables []Table
	// Settings says how each run was made.
	Settings []Fact
}

// Check is a figure beside its target, both as they should be printed.
type Check struct {
	Name, Value, Target string
	OK                  bool
}

// Table is a table of figures whose first column names the row.
type Table struct {
	Title  string
	Header []string
	Rows   [][]string
}

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

type pageView struct {
	Page
	Sections       []sectionView
	Checks, Missed int
	Failed         int // sections with an error
}

type sectionView struct {
	Section
	Figures []figureView
	Missed  int
}

type figureView struct {
	figure
	SVG    template.HTML
	Legend []legendEntry
}

type legendEntry struct{ Name, Color string }

// Write writes the page. A plot without values is left out, and a series that is not
// drawn is named under its plot. If a plot cannot be drawn, nothing is written.
func Write(w io.Writer, p Page) error {
	view := pageView{Page: p}
	for _, s := range p.Sections {
		section, err := viewOf(s)
		if err != nil {
			return fmt.Errorf("report: %s: %w", s.Title, err)
		}
		view.Sections = append(view.Sections, section)
		view.Checks += len(s.Checks)
		view.Missed += section.Missed
		if s.Error != "" {
			view.Failed++
		}
	}
	var page bytes.Buffer
	if err := pageTemplate.Execute(&page, view); err != nil {
		return fmt.Errorf("report: %w", err)
	}
	_, err := page.WriteTo(w)
	return err
}

func viewOf(s Section) (sectionView, error) {
	view := sectionView{Section: s}
	for _, c := range s.Checks {
		if !c.OK {
			view.Missed++
		}
	}
	colors := palette{}
	for _, plot := range s.Plots {
		f := plot.figure()
		if f.empty() {
			if f.Notes != nil {
				view.Figures = append(view.Figures, figureView{figure: f})
			}
			continue
		}
		svg, err := f.draw(colors, false)
		if err != nil {
			return view, err
		}
		drawn := figureView{figure: f, SVG: template.HTML(svg)}
		for _, s := range f.series {
			if slices.ContainsFunc(s.Values, present) {
				drawn.Legend = append(drawn.Legend, legendEntry{s.Name, colors.color(s.Name)})
			} else {
				drawn.Notes = append(drawn.Notes, s.Name+" is left out: this was not measured for it.")
			}
		}
		view.Figures = append(view.Figures, drawn)
	}
	return view, nil
}

// WriteSVG writes plots, with their titles and one below the other, as an image file.
func WriteSVG(w io.Writer, plots ...Plot) error {
	if len(plots) == 0 {
		return errors.New("report: there is nothing to plot")
	}
	var image bytes.Buffer
	fmt.Fprintf(&image, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %d %d">`, imageWidth, len(plots)*imageHeight)
	colors := palette{}
	for i, p := range plots {
		f := p.figure()
		if f.empty() {
			return fmt.Errorf("report: plot %q has no values", f.Title)
		}
		svg, err := f.draw(colors, true)
		if err != nil {
			return fmt.Errorf("report: %w", err)
		}
		fmt.Fprintf(&image, `<svg y="%d" height="%d">%s</svg>`, i*imageHeight, imageHeight, svg)
	}
	image.WriteString("</svg>\n")
	_, err := image.WriteTo(w)
	return err
}
