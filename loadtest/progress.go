package main

import (
	"fmt"
	"io"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// redraw is seldom, because drawing takes a core from what is being measured.
const redraw = 250 * time.Millisecond

// showProgress draws a bar on a terminal, and elsewhere prints a line for each
// run. It returns the function to tell of each run, and one to call at the end.
func showProgress(w io.Writer, s *scenario.Scenario) (starting func(string, time.Duration), finish func()) {
	if file, ok := w.(*os.File); !ok || !term.IsTerminal(int(file.Fd())) {
		n := 0
		return func(run string, _ time.Duration) {
			n++
			fmt.Fprintf(w, "%s %d/%d: %s\n", s.Name, n, len(s.Turns()), run)
		}, func() {}
	}

	bar := progressbar.NewOptions64(int64(s.Length()), progressbar.OptionSetWriter(w), progressbar.OptionClearOnFinish())
	var (
		done     time.Duration
		stop     = func() {}
		drawing  sync.WaitGroup
		stopping chan struct{}
	)
	starting = func(run string, length time.Duration) {
		stop()
		bar.Describe(s.Name + ": " + run)
		before, began := done, time.Now()
		done, stopping = done+length, make(chan struct{})
		stop = func() {
			close(stopping)
			drawing.Wait()
		}
		drawing.Go(func() {
			for tick := time.Tick(redraw); ; {
				select {
				case <-stopping:
					return
				case <-tick:
					_ = bar.Set64(int64(before + min(time.Since(began), length-1))) // progress is a courtesy
				}
			}
		})
	}
	return starting, func() {
		stop()
		_ = bar.Finish()
	}
}
