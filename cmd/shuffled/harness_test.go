//go:build unix

package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
)

// patience bounds every wait for something that should happen.
const patience = 40 * time.Second

// TestMain lets the test binary stand in for shuffled.
func TestMain(m *testing.M) {
	if os.Getenv("SHUFFLED_TEST_MAIN") != "" {
		main()
	}
	// The tests mostly wait for their processes, so even two cores can take eight at once.
	if err := flag.Set("test.parallel", strconv.Itoa(max(8, runtime.GOMAXPROCS(0)))); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A transcript is what a process has written so far.
type transcript struct {
	mu      sync.Mutex
	text    bytes.Buffer
	changed chan struct{}
}

func newTranscript() *transcript { return &transcript{changed: make(chan struct{}, 1)} }

func (tr *transcript) Write(b []byte) (int, error) {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	select {
	case tr.changed <- struct{}{}:
	default:
	}
	return tr.text.Write(b)
}

func (tr *transcript) String() string {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return tr.text.String()
}

func (tr *transcript) count(text string) int {
	tr.mu.Lock()
	defer tr.mu.Unlock()
	return bytes.Count(tr.text.Bytes(), []byte(text))
}

// A child is a running shuffled.
type child struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr *transcript
	exited         chan struct{}
}

func prepare(t *testing.T, dir string, args ...string) *child {
	t.Helper()
	self, err := os.Executable()
	check(t, err)
	c := &child{t: t, cmd: exec.Command(self, args...), stdout: newTranscript(), stderr: newTranscript(), exited: make(chan struct{})}
	c.cmd.Dir, c.cmd.Stdout, c.cmd.Stderr = dir, c.stdout, c.stderr
	c.cmd.Env = append(os.Environ(), "SHUFFLED_TEST_MAIN=1", "GORACE=atexit_sleep_ms=0 halt_on_error=1")
	c.stdin, err = c.cmd.StdinPipe()
	check(t, err)
	return c
}

func (c *child) start() *child {
	c.t.Helper()
	check(c.t, c.cmd.Start())
	go func() {
		_ = c.cmd.Wait() // the status is in ProcessState
		close(c.exited)
	}()
	c.t.Cleanup(func() {
		_ = c.cmd.Process.Kill() // it may have exited
		<-c.exited
		if text := c.stderr.String(); c.t.Failed() || strings.Contains(text, "DATA RACE") {
			c.t.Errorf("%q wrote:\n%s", c.cmd.Args[1:], text[max(0, len(text)-6000):])
		}
	})
	return c
}

func spawn(t *testing.T, dir string, args ...string) *child {
	t.Helper()
	return prepare(t, dir, args...).start()
}

// feed gives the child all of its standard input.
func (c *child) feed(input string) *child {
	go func() {
		_, _ = io.WriteString(c.stdin, input) // a job that fails need not read it
		c.stdin.Close()
	}()
	return c
}

func (c *child) write(input string) {
	c.t.Helper()
	_, err := io.WriteString(c.stdin, input)
	check(c.t, err)
}

func (c *child) signal(sig syscall.Signal) {
	c.t.Helper()
	check(c.t, c.cmd.Process.Signal(sig))
}

// await waits until the child has written text so many times.
func (c *child) await(tr *transcript, text string, times int) {
	c.t.Helper()
	late := time.After(patience)
	for gone := false; tr.count(text) < times; {
		if gone {
			c.t.Fatalf("%q exited without writing %q %d times", c.cmd.Args[1:], text, times)
		}
		select {
		case <-tr.changed:
		case <-c.exited:
			gone = true
		case <-late:
			c.t.Fatalf("%q did not write %q %d times", c.cmd.Args[1:], text, times)
		}
	}
}

// exits waits for the exit status, and checks that standard error has the texts.
func (c *child) exits(status int, texts ...string) *child {
	c.t.Helper()
	select {
	case <-c.exited:
	case <-time.After(patience):
		c.signal(syscall.SIGQUIT)
		<-c.exited
		c.t.Fatalf("%q hangs:\n%s", c.cmd.Args[1:], c.stderr)
	}
	if got := c.cmd.ProcessState.ExitCode(); got != status {
		c.t.Fatalf("%q exited with %d, want %d", c.cmd.Args[1:], got, status)
	}
	for _, text := range texts {
		if !strings.Contains(c.stderr.String(), text) {
			c.t.Errorf("%q did not say %q", c.cmd.Args[1:], text)
		}
	}
	return c
}

var summaryLine = regexp.MustCompile(`(?:^|\n)read=(\d+) done=(\d+) rejected=(\d+) redelivered=(\d+) rate=\d+/s time=[\d.]+s\n$`)

// balances checks the last line of standard error, and returns its count of redeliveries.
func (c *child) balances(done, rejected int) (redelivered int) {
	c.t.Helper()
	m := summaryLine.FindStringSubmatch(c.stderr.String())
	if want := fmt.Sprintf("[%d %d %d]", done+rejected, done, rejected); m == nil || fmt.Sprint(m[1:4]) != want {
		c.t.Fatalf("the summary is %q, want the counts %s", m, want)
	}
	redelivered, err := strconv.Atoi(m[4])
	check(c.t, err)
	return redelivered
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// numbered returns a line for each number from first to last.
func numbered(format string, first, last int) string {
	var b strings.Builder
	for i := first; i <= last; i++ {
		fmt.Fprintf(&b, format+"\n", i)
	}
	return b.String()
}

// bulk returns so many bytes of lines whose content does not matter.
func bulk(size int) string { return strings.Repeat(strings.Repeat("0", 127)+"\n", size/128) }

func sameText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("got %d bytes and want %d; from byte %d, got %.80q and want %.80q", len(got), len(want), at, got[at:], want[at:])
	}
}

// sameLines compares lines in any order.
func sameLines(t *testing.T, got, want string) {
	t.Helper()
	sorted := func(s string) string { return strings.Join(slices.Sorted(strings.Lines(s)), "") }
	sameText(t, sorted(got), sorted(want))
}

func putFile(t *testing.T, dir, name, text string) {
	t.Helper()
	check(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644))
}

func fileText(t *testing.T, path ...string) string {
	t.Helper()
	b, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(b)
}

func wantFiles(t *testing.T, dir string, want ...string) {
	t.Helper()
	entries, err := os.ReadDir(dir)
	if !errors.Is(err, os.ErrNotExist) {
		check(t, err)
	}
	var got []string
	for _, e := range entries {
		got = append(got, e.Name())
	}
	if !slices.Equal(got, want) {
		t.Fatalf("%s holds %q, want %q", dir, got, want)
	}
}

// eventually polls for a state that nothing announces.
func eventually(t *testing.T, state func() error) {
	t.Helper()
	deadline := time.Now().Add(patience)
	for tick := time.Tick(20 * time.Millisecond); ; <-tick {
		if err := state(); err == nil || time.Now().After(deadline) {
			check(t, err)
			return
		}
	}
}
