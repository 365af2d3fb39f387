//go:build unix

package procgroup

import (
	"bufio"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"slices"
	"sync"
	"syscall"
)

// guardianName is the name under which this program is its own guardian.
const guardianName = "shuffled-guardian"

// This is no part of main, so that tests which start groups have a guardian too.
func init() {
	if len(os.Args) == 1 && os.Args[0] == guardianName {
		guard(os.Stdin)
		os.Exit(0)
	}
}

// guard follows which groups its parent has, and kills those that are left when that
// has gone. Each line is a group's ID and mark, and an ID of 0 releases it.
func guard(parent io.Reader) {
	groups := map[string]Group{}
	for lines := bufio.NewScanner(parent); lines.Scan(); {
		var g Group
		_, _ = fmt.Sscan(lines.Text(), &g.id, &g.mark) // a line is written whole
		if g.id > 0 {
			groups[g.mark] = g
		} else {
			delete(groups, g.mark)
		}
	}
	killGroups(slices.Collect(maps.Values(groups)))
}

// A ward is this process's end of its guardian, which starts with the first group.
type ward struct {
	mu     sync.Mutex
	pipe   *os.File
	cmd    *exec.Cmd
	groups map[Group]bool
}

var guardian = ward{groups: map[Group]bool{}}

func (w *ward) watch(g Group) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.groups[g] = true
	if _, err := fmt.Fprintln(w.pipe, g.id, g.mark); err == nil {
		return nil
	}
	if err := w.appoint(); err != nil {
		delete(w.groups, g)
		return fmt.Errorf("starting the process that cleans up after it: %w", err)
	}
	return nil
}

func (w *ward) forget(g Group) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.groups, g)
	_, _ = fmt.Fprintln(w.pipe, 0, g.mark) // watch replaces a guardian that has died
}

// appoint starts a guardian, in place of any that has died. Its own session keeps it
// from the signals that are meant for this process's group.
func (w *ward) appoint() error {
	if w.cmd != nil {
		w.pipe.Close()
		_ = w.cmd.Wait() // how it died makes no difference
		w.cmd = nil
	}
	self, err := executable()
	if err != nil {
		return err
	}
	from, to, err := os.Pipe()
	if err != nil {
		return err
	}
	cmd := &exec.Cmd{
		Path: self, Args: []string{guardianName}, Env: append(os.Environ(), "GOMAXPROCS=1"), Dir: "/", Stdin: from,
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	err = cmd.Start()
	from.Close()
	if err != nil {
		to.Close()
		return err
	}
	w.cmd, w.pipe = cmd, to
	for g := range w.groups {
		if _, err := fmt.Fprintln(to, g.id, g.mark); err != nil {
			return err
		}
	}
	return nil
}
