package sender

import (
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

// Options describe one sender's part in a job.
type Options struct {
	// Exchange has passed its Validate.
	Exchange *config.Exchange
	Files    []string
	// Map, unless it is empty, is the shell text whose output stands for each file.
	Map string
	// Stdout takes the output, unless Output names a file for it. Stderr is where
	// Console writes, and is only checked against the inputs.
	Stdout, Stderr io.Writer
	Output         string
	// Resume keeps a journal beside Output, and goes on from one that is there.
	Resume  bool
	Console Console
	// Suspender, unless it is nil, is given a way to stop the workers and to let them go on.
	Suspender func(suspend func(bool))

	// The rest is for Send, and job.Run fills it in.
	Job             string
	Sender, Senders int
	// Nodes has all those of the config.
	Nodes []string
	// StartWait is how long the nodes have to take the job.
	StartWait time.Duration
	// Embedded says that the nodes live in this process, so that the user knows of none.
	Embedded bool
}

// A Console is where a sender talks to its user, from any goroutine.
type Console interface {
	// Warn shows a remark of the sender's own.
	Warn(text string)
	// Stderr shows a line of a worker's standard error.
	Stderr(subtask int, line []byte)
	// MapStderr shows a line of the standard error of a file's mapper.
	MapStderr(file string, line []byte)
	// Follow shows the job's progress, which it may read at any time.
	Follow(progress func() Progress)
}

// checkOptions refuses the options that do not go with the exchange, or with each other.
func (s *sender) checkOptions() error {
	e := s.Exchange
	var needs string
	switch {
	case s.Output != "" && e.Dir != "":
		return errors.New("--output takes one merged output, but --out-dir writes a file per worker")
	case e.Rejects == "" && e.MaxRejects != nil:
		return errors.New("--max-rejects needs --rejects FILE: without it, the first bad record fails the job")
	case !s.Resume:
		return nil
	case s.Output == "":
		needs = "--output FILE, beside which it keeps its journal"
	case e.Ack == "":
		needs = "--ack line, which tells when a record is done"
	case !e.ByLoad():
		needs = fmt.Sprintf("a load route: on route %s a worker's answers may depend on the records that it has had before", e.Route)
	case s.Map != "":
		needs = "a job without --map, since mappers need not print the same records in the same order again"
	case s.Senders > 1:
		needs = "a job of one sender, since the others would start again"
	default:
		return nil
	}
	return fmt.Errorf("--resume needs %s", needs)
}
