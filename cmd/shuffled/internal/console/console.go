// Package console owns standard error: a job's messages, progress bar and
// summary, and a node's log. What there is to say is left to its callers.
package console

import (
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/stdio"
)

// refresh is the time between two drawings of the bar, and before the first.
const refresh = 200 * time.Millisecond

// A Console keeps the lines of one job whole, and clear of its progress bar. Its
// methods are safe for concurrent use.
type Console struct {
	// Reword changes the console's own messages, and not those of workers. Set it before any.
	Reword func(string) string

	command string
	quiet   bool
	began   time.Time
	stop    chan struct{}

	mu     sync.Mutex
	w      io.Writer
	render func(finished bool) string // returns the bar, from the start of a line
	drawn  bool
	closed bool
}

// New returns a console whose own messages start with the command's name. If it
// is quiet, it shows neither progress nor summary.
func New(w io.Writer, command string, quiet bool) *Console {
	return &Console{Reword: func(text string) string { return text }, w: w, command: command, quiet: quiet, began: time.Now(), stop: make(chan struct{})}
}

// IsTerminal reports whether w writes to one.
func IsTerminal(w io.Writer) bool {
	f := stdio.File(w)
	return f != nil && term.IsTerminal(int(f.Fd()))
}

// Warn implements sender.Console.
func (c *Console) Warn(text string) { c.printf("%s: %s\n", c.command, c.Reword(text)) }

// Stderr implements sender.Console.
func (c *Console) Stderr(subtask int, line []byte) { c.printf("[worker %d] %s\n", subtask, line) }

// MapStderr implements sender.Console.
func (c *Console) MapStderr(file string, line []byte) { c.printf("[map %s] %s\n", file, line) }

func (c *Console) printf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		c.erase()
		fmt.Fprintf(c.w, format, args...)
	}
}

func (c *Console) erase() {
	if c.drawn {
		fmt.Fprint(c.w, "\r\x1b[K")
		c.drawn = false
	}
}

// Share returns a writer for standard output that, on a terminal, takes the bar
// out of the way first.
func (c *Console) Share(stdout io.Writer) io.Writer {
	if c.quiet || !IsTerminal(stdout) || !IsTerminal(c.w) {
		return stdout
	}
	return shared{c, stdout}
}

type shared struct {
	console *Console
	w       io.Writer
}

func (s shared) Write(b []byte) (int, error) {
	s.console.mu.Lock()
	defer s.console.mu.Unlock()
	s.console.erase()
	return s.w.Write(b)
}

// Follow implements sender.Console. It draws a bar, on a terminal, until Close.
func (c *Console) Follow(progress func() sender.Progress) {
	if c.quiet || !IsTerminal(c.w) {
		return
	}
	size := progress().Size
	if size == 0 {
		size = -1
	}
	// The bar writes to no one by itself, so that it is drawn only under mu.
	bar := progressbar.NewOptions64(size,
		progressbar.OptionSetWriter(io.Discard), progressbar.OptionShowBytes(true), progressbar.OptionUseIECUnits(true),
		progressbar.OptionSetWidth(20), progressbar.OptionSetPredictTime(true), progressbar.OptionSetSpinnerChangeInterval(0))
	c.render = func(finished bool) string {
		p := progress()
		if size > 0 && finished {
			p.Bytes = size
		} else if size > 0 {
			p.Bytes = min(p.Bytes, size-1) // a full bar stops, and the workers have not
		}
		bar.Describe(fmt.Sprintf("%d records", p.Records))
		_ = bar.Set64(p.Bytes) // at worst, the bar stays as it was
		return bar.String() + "\x1b[K"
	}
	go func() {
		for tick := time.Tick(refresh); ; {
			select {
			case <-tick:
				c.draw()
			case <-c.stop:
				return
			}
		}
	}()
}

func (c *Console) draw() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.closed {
		fmt.Fprint(c.w, c.render(false))
		c.drawn = true
	}
}

// Close prints why the job failed, if it did, and then the summary, unless counts
// is nil. Nothing is printed after that.
func (c *Console) Close(counts *sender.Counts, err error) {
	close(c.stop)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.closed = true
	if c.drawn {
		// The bar stays, so that even a log of the terminal has the summary on a line of its own.
		fmt.Fprintln(c.w, c.render(err == nil))
	}
	if err != nil {
		fmt.Fprintf(c.w, "%s: %s\n", c.command, c.Reword(err.Error()))
	}
	if counts != nil && !c.quiet {
		if counts.Skew != "" {
			fmt.Fprintln(c.w, counts.Skew)
		}
		took := time.Since(c.began).Seconds()
		fmt.Fprintf(c.w, "read=%d done=%d rejected=%d redelivered=%d rate=%.0f/s time=%.3fs\n",
			counts.Read, counts.Done, counts.Rejected, counts.Redelivered, float64(counts.Done-counts.Earlier)/max(took, 1e-6), took)
	}
}
