//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// A way runs jobs of two workers, either with run or with send and a worker on each of
// two nodes.
type way struct {
	t    *testing.T
	dir  string
	args []string // before and after a job's own
	tail []string
}

// eachWay runs a test in both. Settings are those of the exchange, as in "ack=line
// retries=1", and the worker is a shell script.
func eachWay(t *testing.T, settings, script string, test func(t *testing.T, w *way)) {
	t.Helper()
	t.Parallel()
	var flags []string
	var keys string
	for setting := range strings.FieldsSeq(settings) {
		name, value, _ := strings.Cut(setting, "=")
		flags, keys = append(flags, "--"+setting), keys+fmt.Sprintf("%s: %q, ", name, value)
	}
	t.Run("run", func(t *testing.T) {
		t.Parallel()
		w := &way{t, t.TempDir(), append([]string{"run", "-j", "2"}, flags...), []string{"--", "sh", "work.sh"}}
		putFile(t, w.dir, "work.sh", script)
		test(t, w)
	})
	t.Run("send", func(t *testing.T) {
		t.Parallel()
		s := newSite(t, "exchanges: {e: {"+keys+"exec: [sh, work.sh], workers: {a: 1, b: 1}}}")
		putFile(t, s.dir, "work.sh", script)
		s.serve("a")
		s.serve("b")
		test(t, &way{t, s.dir, []string{"send", "nodes.yaml", "e"}, nil})
	})
}

func (w *way) prepare(args string) *child {
	w.t.Helper()
	return prepare(w.t, w.dir, append(append(w.args[:len(w.args):len(w.args)], strings.Fields(args)...), w.tail...)...)
}

func (w *way) start(args string) *child {
	w.t.Helper()
	return w.prepare(args).start()
}

func (w *way) put(name, text string)   { putFile(w.t, w.dir, name, text) }
func (w *way) text(name string) string { return fileText(w.t, w.dir, name) }

// awaitFile waits until a file has a text so many times.
func (w *way) awaitFile(name, text string, times int) {
	w.t.Helper()
	eventually(w.t, func() error {
		if b, _ := os.ReadFile(filepath.Join(w.dir, name)); strings.Count(string(b), text) < times {
			return fmt.Errorf("%s has %q %d times, want %d", name, text, strings.Count(string(b), text), times)
		}
		return nil
	})
}

// untilGo is shell text that waits for a file of that name.
const untilGo = `until [ -e go ]; do sleep 0.02; done`
