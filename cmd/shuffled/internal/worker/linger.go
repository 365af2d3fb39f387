package worker

import (
	"errors"
	"fmt"
	"os"
	"time"
)

// lingerLimit is how long the children of a process that has exited may keep its pipes
// open without writing to them.
const lingerLimit = 10 * time.Second

var errLingered = fmt.Errorf("it exited, and left a child that kept its output or standard error open and was silent for %v. "+
	"The child was killed, so its work may be unfinished: have the worker wait for it, or send both of its outputs elsewhere", lingerLimit)

// lingering reads a process's pipe, which its children may hold open after it has exited.
type lingering struct {
	w    *Worker
	p    *process
	pipe *os.File
	// excused, unless it is nil, reports whether they may be busy with the other pipe.
	excused func() bool
}

func (l lingering) Read(b []byte) (int, error) {
	for {
		if l.p.gone() {
			_ = l.pipe.SetReadDeadline(time.Now().Add(lingerLimit)) // Read reports a closed pipe
		}
		n, err := l.pipe.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if time.Since(l.w.freeSince(l.p)) >= lingerLimit && (l.excused == nil || !l.excused()) {
			l.p.lingered.Store(true)
			return 0, errLingered
		}
	}
}
