// Package worker feeds the records of one input to one long-lived process, and
// collects what it prints.
//
// It owns the process and its pipes, prefetch, matching answers to records,
// timeouts, and restarts after a crash. Where records come from and where output
// goes is left to the caller.
package worker

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/sorter"
	"github.com/shuffled/shuffled/transport"
)

// Config describes a worker.
type Config struct {
	Job, Node         string
	Subtask, Subtasks int
	// Exec is the command. Without one, the records are the output.
	Exec    []string
	WorkDir string
	// Family marks the processes, for [procgroup.KillStrays].
	Family string
	// OKExit lists the exit statuses that are success, if that is not just 0.
	OKExit []int
	// Dialect is that of the output, and Header that of the input.
	Dialect format.Dialect
	Header  []byte
	// Raw passes output on as it comes, and not in whole records.
	Raw bool
	// Sorter, unless it is nil, stands between the blocks and the process.
	Sorter *sorter.Sorter

	// Ack says that each message is a Record, which the process answers. Otherwise
	// it is a block, as from AppendBlock.
	Ack bool
	// Prefetch is the most unanswered records. At 0 it follows the worker's rate.
	Prefetch int
	// Batch is how many records the process may read before it answers any. 0 means 1.
	Batch int
	// Unbound says that no record needs the process that had the ones before it.
	Unbound bool
	// Restart replaces a process that crashes, and gives up on a record once it
	// has caused more than Retries crashes.
	Restart bool
	Retries int
	// RetryDelay is a record's wait after the first crash that it causes, and doubles
	// with each further one.
	RetryDelay time.Duration
	// Timeout, unless it is 0, is how long a process may be on one record before it
	// is killed, which counts as a crash.
	Timeout time.Duration
	// Producers is how many feed the input, counting up from FirstProducer.
	FirstProducer, Producers int
}

// A Span is Count records that follow each other both at their producer, from the ID
// First on, and at the input, which had delivered At records before them.
type Span struct {
	Producer  int
	First, At uint64
	Count     int
}

// After returns the span without its first n records.
func (s Span) After(n int) Span {
	return Span{Producer: s.Producer, First: s.First + uint64(n), At: s.At + uint64(n), Count: s.Count - n}
}

// A Sink takes what a worker puts out, and must not keep the slices. Its methods
// may wait, until the worker's context ends. Stderr, Warn and Return are called at
// any time, and the others one at a time. Under Ack, each record is in exactly one
// call of Answers, Reject or Return.
type Sink interface {
	// Output takes what a worker without Ack prints: whole records, unless it is Raw.
	// Nil says that a key has ended, and that others' output may follow.
	Output(data []byte) error
	// Binary takes, in place of Output, the pieces of an output that has no records and
	// must stay in one piece. Its end is nil.
	Binary(data []byte) error
	// Header takes the answer to the header, or without a command the header itself.
	Header(answer []byte) error
	// Answers takes the answers to some records.
	Answers(s Span, data []byte) error
	// Reject takes a record that keeps crashing the process.
	Reject(s Span, r protocol.Record, reason string) error
	// Return takes a record that its producer has recalled.
	Return(s Span, r protocol.Record) error
	// Redelivered counts records that a new process is given again.
	Redelivered(producer, count int) error
	// Stderr takes one line of the process's standard error.
	Stderr(line []byte)
	// Warn takes a remark for the user.
	Warn(text string)
}

// A Worker is one consumer subtask. Run owns it, but any goroutine may call Stalled,
// Finished, Recall and Suspend.
type Worker struct {
	cfg   Config
	in    *transport.Input
	ready <-chan struct{}
	sink  Sink
	meter *admin.Worker

	taken    map[int]uint64 // by producer
	stalled  atomic.Bool
	finished sync.Map // producers, as keys
	recalls  sync.Map // the time of the last, by producer

	suspension
}

// New returns a worker for an input that was opened with ready as its Ready
// channel, and under Ack with Events.
func New(cfg Config, in *transport.Input, ready <-chan struct{}, sink Sink, meter *admin.Worker) *Worker {
	return &Worker{cfg: cfg, in: in, ready: ready, sink: sink, meter: meter, taken: map[int]uint64{}}
}

// Run returns nil once the input has ended and every record is done or rejected.
// Whatever it returns, the process is gone.
func (w *Worker) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	switch {
	case len(w.cfg.Exec) == 0:
		return w.passOn(ctx)
	case w.cfg.Ack:
		return newAcker(w).run(ctx)
	}
	return w.runPlain(ctx)
}

// Taken returns how many records each producer gave a worker without Ack. Call it
// after Run.
func (w *Worker) Taken() map[int]uint64 { return w.taken }

// Stalled tells the worker that a sender admits no more records until it has had
// answers.
func (w *Worker) Stalled() { w.stalled.Store(true) }

// Finished tells the worker that a producer has no more records of its own, which its
// input does not hear if it opened after that.
func (w *Worker) Finished(producer int) { w.finished.Store(producer, nil) }

// dry reports whether the input's last Next found nothing for now.
func (w *Worker) dry() bool { return errors.Is(w.in.Err(), transport.ErrWouldBlock) }
