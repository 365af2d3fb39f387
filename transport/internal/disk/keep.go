// Package disk is what outputs do with a node's folder. The files and their format are left to
// package store.
//
//	keep.go        an output that is kept: its life, and its counts
//	keep_fill.go   where its producer appends
//	keep_batch.go  how that becomes a region, on a goroutine of its own
//	spill.go       an output that spills; region.go writes, and lane.go and load.go read back
//	replay.go      a kept output that is being read; library.go has whose turn that is
//	head.go        what has been read for a channel, by either
package disk

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// KeepConfig describes an output that is kept. The caller has checked names and indexes.
type KeepConfig struct {
	store.Key
	To         []fault.Endpoint
	BufferSize int
	// Log is closed by the output.
	Log *store.Log
	// Table is the producer's, and is kept up to date by its own calls.
	Table  *framing.Table
	Ready  chan<- struct{}
	Logger *slog.Logger
}

// A Keep writes a producer's records and events to a log, and publishes that when it finishes.
// It meets no consumer. The producer fills one batch while a goroutine writes the one before.
//
// Its methods belong to the producer's goroutine unless they say otherwise. A call that cannot
// go on returns [fault.ErrWouldBlock], and the ready channel is signalled when it is worth
// repeating.
type Keep struct {
	cfg     KeepConfig
	clock   *work.Clock
	share   *buffer.Share
	large   *memory.Arena // only for records that fit no buffer
	gone    work.Task
	grouper grouper     // the writer's
	over    atomic.Bool // written under mu

	mu sync.Mutex // is taken for a chunk, and never for a record or during I/O
	filler
	state     keepState
	err       error
	declared  string
	order     align.Order[int]
	unwritten fifo.Queue[*keptBatch] // that the writer has been handed
	writing   bool                   // it is at work, or has ended for good
	spare     []*keptBatch           // that it has written, to be filled again
	written   tally                  // what the channels have in the log
	total     tally                  // and with what is on its way there
	blockedAt time.Time
	blocked   time.Duration
}

type keepState uint8

const (
	filling keepState = iota
	sealing           // the producer has finished, and the writer has not
	published
	failed
)

// A tally counts records, and their bytes with their lengths.
type tally struct{ records, bytes uint64 }

func (t *tally) add(more tally) {
	t.records += more.records
	t.bytes += more.bytes
}

// NewKeep returns an output that takes the share over. gone is run, on another goroutine,
// once it needs nothing more of the node.
func NewKeep(cfg KeepConfig, share *buffer.Share, large *memory.Budget, clock *work.Clock, gone work.Task) *Keep {
	k := &Keep{
		cfg: cfg, share: share, large: memory.NewArena(share, cfg.BufferSize, large, nil),
		clock: clock, gone: gone, grouper: grouper{next: make([]int, len(cfg.To))},
	}
	k.channels, k.active, k.batch = make([]keptChannel, len(cfg.To)), len(cfg.To), new(keptBatch)
	cfg.Table.Ways = make([]framing.Way, len(cfg.To)-send.All)
	cfg.Table.Chunks = make([]framing.Chunk, 1)
	cfg.Table.MaxRecord = large.MaxRecord
	return k
}

// Over reports whether the output has finished or failed. It takes no lock.
func (k *Keep) Over() bool { return k.over.Load() }

// Declare says how the output routes.
func (k *Keep) Declare(text string) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	err := k.usable()
	if err == nil {
		k.declared = text
	}
	return err
}

// Finish returns ErrWouldBlock until the output is durable and can be replayed.
func (k *Keep) Finish() error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.state == filling {
		k.handOver()
		k.state = sealing
		k.startWriter()
	}
	if k.state == sealing {
		return fault.ErrWouldBlock
	}
	return k.failure()
}

// Err returns why the output has failed, or nil. Any goroutine may call it.
func (k *Keep) Err() error {
	if !k.Over() {
		return nil
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	return k.failure()
}

// Flush is Err. The table asks for it only once the output has failed.
func (k *Keep) Flush(int) error { return k.Err() }

// Abort fails the output unless it has finished. Any goroutine may call it.
func (k *Keep) Abort(err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.fail(err)
}

// Close aborts the output unless it has finished, and frees the memory that only the producer
// can let go of.
func (k *Keep) Close() {
	k.Abort(fault.Errorf(fault.ErrClosed, "the output was closed before it finished"))
	k.Discard()
	k.mu.Lock()
	defer k.mu.Unlock()
	k.handOver()
}

// fail leaves the open batch alone, since the producer may be appending to it.
func (k *Keep) fail(err error) {
	if k.Over() {
		return
	}
	k.err = err
	k.end(failed)
	k.startWriter()
	k.cfg.Table.Eager.Store(true)
}

func (k *Keep) end(state keepState) {
	k.state = state
	k.over.Store(true)
	k.large.Close()
	k.wake()
}

func (k *Keep) failure() error {
	if k.state != failed {
		return nil
	}
	return &fault.Failure{Unconfirmed: k.count(nil).records, Err: k.err}
}

func (k *Keep) usable() error {
	if k.state == sealing || k.state == published {
		return fault.Errorf(fault.ErrInvalid, "the output has been finished")
	}
	return k.failure()
}

// block makes the producer wait until a batch has been written.
func (k *Keep) block() error {
	if k.blockedAt.IsZero() {
		k.blockedAt = time.Now()
	}
	return fault.ErrWouldBlock
}

func (k *Keep) wake() {
	k.blocked, k.blockedAt = k.timeBlocked(), time.Time{}
	work.Signal(k.cfg.Ready)
}

func (k *Keep) timeBlocked() time.Duration {
	if k.blockedAt.IsZero() {
		return k.blocked
	}
	return k.blocked + time.Since(k.blockedAt)
}

// Wanted reports whether a channel, or any for Any and All, still takes records. Any goroutine
// may call it.
func (k *Keep) Wanted(channel int) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case k.state == failed:
		return false
	case channel < 0:
		return k.active > 0
	}
	return channel < len(k.channels) && !k.channels[channel].ended
}

// Consumers returns each channel's consumer, which the caller must not change. Any goroutine
// may call it.
func (k *Keep) Consumers() []fault.Endpoint { return k.cfg.To }

// Stats returns a snapshot of the output, with or without its channels. Any goroutine may
// call it.
func (k *Keep) Stats(channels bool) send.Stats {
	k.mu.Lock()
	defer k.mu.Unlock()
	s := send.Stats{
		Exchange: k.cfg.Exchange, Subtask: k.cfg.Subtask, Buffers: k.share.Held(), BufferLimit: k.share.Limit(),
		Blocked: send.Blocked{Pool: k.timeBlocked()}, Spilled: k.written.bytes, OnDisk: k.cfg.Log.Used(),
	}
	var each []tally
	if channels {
		each = make([]tally, len(k.channels))
	}
	total := k.count(each)
	s.Records = total.records
	switch k.state {
	case published:
		s.Confirmed = total.records
	case filling, sealing:
		s.Backlog.Records, s.Backlog.Bytes = total.records-k.written.records, total.bytes-k.written.bytes
	}
	for i, t := range each {
		c := send.ChannelStats{Other: k.cfg.To[i], Local: true, Records: t.records, Bytes: t.bytes}
		if k.state == published {
			c.Confirmed = t.records
		}
		s.Channels = append(s.Channels, c)
	}
	return s
}

// NeedsConsumers returns the error for a call that makes no sense for an output that is kept.
func NeedsConsumers(call string) error {
	return fault.Errorf(fault.ErrInvalid, "%s needs consumers, and an output that is kept has none until it has finished", call)
}

// Sync is refused.
func (k *Keep) Sync() error { return NeedsConsumers("Sync") }

// SetPolicy is refused.
func (k *Keep) SetPolicy(func([]balance.Offer) int) error { return NeedsConsumers("SetPolicy") }

// SetConsumers is refused.
func (k *Keep) SetConsumers([]fault.Endpoint, func(int) (*buffer.Share, error)) error {
	return NeedsConsumers("SetConsumers")
}

// SetProducers is refused.
func (k *Keep) SetProducers(int64, int) error { return NeedsConsumers("SetProducers") }

// Dismiss is Abort, since a finished output leaves nothing open.
func (k *Keep) Dismiss(err error) { k.Abort(err) }

// Shed does nothing, since buffers go back as soon as they are written.
func (k *Keep) Shed() {}

// Chores does nothing, since the output has no deadlines.
func (k *Keep) Chores(*work.List) {}
