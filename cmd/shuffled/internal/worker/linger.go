package worker

import (
	"errors"
	"fmt"
	"os"
	"time"
)

const (
	// lingerGrace is how long the children of a process that has exited may keep
	// its pipes open without writing to them, and lingerLimit how long if the job
	// may need what they have to say.
	lingerGrace = 2 * time.Second
	lingerLimit = 10 * time.Second
)

var errLingered = fmt.Errorf("it exited, and left a child that kept its output open and was silent for %v. "+
	"The child was killed, so output may be missing: have the worker wait for it, or send its output elsewhere", lingerLimit)

// lingering reads a process's pipe, which its children may hold open after it has
// exited. While they are silent, giveUp says how the pipe ends, or nil to wait on.
type lingering struct {
	w      *Worker
	p      *process
	pipe   *os.File
	giveUp func(silent time.Duration) error
}

func (l lingering) Read(b []byte) (int, error) {
	for silent := lingerGrace; ; {
		if l.p.gone() {
			_ = l.pipe.SetReadDeadline(time.Now().Add(lingerGrace)) // Read reports a closed pipe
		}
		n, err := l.pipe.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
		if time.Since(l.w.freeSince(l.p)) < lingerGrace {
			continue
		}
		if err := l.giveUp(silent); err != nil {
			l.p.lingered.Store(true)
			return 0, err
		}
		silent += lingerGrace
	}
}
