package format

import (
	"fmt"
	"sync"
)

// Warnings passes on the first warning of each kind, from any number of Readers
// and goroutines.
type Warnings struct {
	show  func(text string)
	shown sync.Map // formats, as keys
}

// NewWarnings returns Warnings that go to show.
func NewWarnings(show func(text string)) *Warnings { return &Warnings{show: show} }

// warnf warns of a line of the current file, or with line 0 of all of it.
func (r *Reader) warnf(line int64, format string, args ...any) {
	w := r.options.Warnings
	if w == nil {
		return
	}
	if _, shown := w.shown.Load(format); shown {
		return
	}
	if _, shown := w.shown.LoadOrStore(format, nil); shown {
		return
	}
	place := r.name
	if line > 0 {
		place = fmt.Sprint(place, ":", line)
	}
	w.show("warning: " + place + ": " + fmt.Sprintf(format, args...))
}
