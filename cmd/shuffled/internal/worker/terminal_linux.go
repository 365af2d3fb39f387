package worker

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"
)

var hasTerminal = sync.OnceValue(func() bool {
	tty, err := os.OpenFile("/dev/tty", os.O_RDONLY|syscall.O_NONBLOCK, 0)
	return err == nil && tty.Close() == nil
})

// guardTerminal looks, until the process exits, for a descendant that the terminal has
// stopped. Usually the whole group stops, and reap hears of it. But a wrapper such as
// timeout ignores the signal, and only its child stops.
func (p *process) guardTerminal() {
	if !hasTerminal() {
		return
	}
	for tick := time.Tick(time.Second); ; {
		select {
		case <-p.exited:
			return
		case <-tick:
			if stoppedByTerminal(p.group.PID()) {
				p.refuseTerminal()
			}
		}
	}
}

// stoppedByTerminal reports whether there is such a process among pid and its descendants.
func stoppedByTerminal(pid int) bool {
	// After the name in brackets, the first field is the state, and the fiftieth has
	// the signal that stopped the process. One that has gone has neither.
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	if f := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(f) >= 50 && f[0] == "T" {
		if signal, _ := strconv.Atoi(f[49]); fromTerminal(syscall.Signal(signal)) {
			return true
		}
	}
	lists, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/children", pid))
	for _, list := range lists {
		children, _ := os.ReadFile(list)
		for field := range strings.FieldsSeq(string(children)) {
			child, _ := strconv.Atoi(field)
			if stoppedByTerminal(child) {
				return true
			}
		}
	}
	return false
}
