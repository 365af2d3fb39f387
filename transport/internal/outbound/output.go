// Package outbound is a producer's end of an exchange: one output's chunks and backlog,
// the binding of unbound records, its events, rerouting and finishing. It knows nothing of
// sockets or inputs, and sends only when a link's turn is handed to it.
//
//	lane.go      where the producer appends; flush.go collects what is part-filled
//	backlog.go   what waits to be sent; backpressure.go bounds it
//	trunk.go     the channels to one node, and their common queue
//	bundle.go    frames for several channels; hesitate.go chooses when to set records aside
//	channel.go   frames for one channel
//	marks.go     what consumers answer
//	balance.go   binding unbound records; reroute.go keeps them
//	consumers.go changing the consumers
//	finish.go    the end
//	spill.go     outputs with a log on disk: region.go writes it, load.go and replay.go read it
//
// An output has one lock, taken for each frame and never for a record. A call that cannot go
// on returns [fault.ErrWouldBlock], and the ready channel is signalled when it is worth
// repeating.
package outbound

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Destinations other than one channel.
const (
	Any = -1
	All = -2
)

// Env is what all of a node's outputs share.
type Env struct {
	Name       string
	Clock      *work.Clock
	BufferSize int
	Large      *memory.Budget
	Logger     *slog.Logger // must not wait
	// Sender returns the way from an output to a node, or nil if this one is closing.
	Sender func(w *work.List, node string, cfg *Config) *dispatch.Sender
	// Choosing lets one policy run at a time, as policies have been promised.
	Choosing sync.Mutex

	busy atomic.Int64 // outputs whose chunks are being swept
}

// Config describes an output. The caller has checked names and indexes.
type Config struct {
	Exchange    string
	Subtask     int
	Attempt     uint64
	Codec       codec.ID
	Reroute     bool
	RunAhead    int
	Latency     time.Duration // zero for the default
	OpenTimeout time.Duration
	Ready       chan<- struct{}
	// Table is the producer's, and is kept up to date by its own calls.
	Table *framing.Table

	// Log is nil unless it has a use. The output closes it.
	Use          Use
	Log          *store.Log
	SpillTimeout time.Duration
}

// MinBuffers returns the buffers that an output to so many consumers is guaranteed: one to
// fill while another is sent, some to keep each channel's records in if it reroutes, and what
// it may run ahead by, twice over for what is lost between chunks.
func (c *Config) MinBuffers(consumers, bufferSize int) int {
	n := 2 + (2*c.RunAhead+bufferSize-1)/bufferSize
	if c.Reroute {
		n += keptBuffers * consumers
	}
	if c.Use == Spill || c.Use == Keep {
		n += diskBuffers
	}
	return n
}

// An Output is a producer's end of an exchange. Its methods belong to the producer's
// goroutine unless they say otherwise.
type Output struct {
	env  *Env
	cfg  Config
	gone work.Task

	finished, failed atomic.Bool // written under mu

	mu       sync.Mutex
	arena    *memory.Arena
	channels []*channel // by index
	trunks   []*trunk   // that have a channel which is not closed, or are yet to say so
	declared string
	spare    *side

	lanes
	balancer
	disk *disk // nil without a log

	stall     stall
	stalledOn *backlog

	// A broadcast record counts once for each channel.
	written, confirmed, rerouted, dropped uint64
	queued                                credit.Amount
	unconfirmed                           uint64 // sent on channels that are not closed
	active, wanted                        int    // of channels: not ended, and not unwanted either
	live, opening                         int    // of all: not closed, and not accepted either

	openedAt  time.Duration
	accepted  bool // by any consumer, ever
	emitted   bool // an event, without a policy
	syncing   bool
	finishing bool
	ended     bool // every channel has been told to end
	done      bool
	left      bool // gone has been run
	err       *fault.Failure
}

// New returns an output that takes the share over. It has no channels until SetConsumers.
// gone is run once it needs nothing more of the node.
func New(env *Env, cfg Config, share *buffer.Share, gone work.Task, now time.Duration) *Output {
	o := &Output{env: env, cfg: cfg, gone: gone, openedAt: now, arena: memory.NewArena(share, env.BufferSize, env.Large, cfg.Ready)}
	o.servedAt, o.shared.total = now, &o.queued
	o.sweeper.Task, o.grace.Task = o.locked(o.sweep), o.locked(o.advance)
	if cfg.Log != nil {
		o.disk = &disk{log: cfg.Log}
		o.disk.alarm.Task = o.locked(o.advance)
		o.arena.Spills = true
	}
	o.layOut()
	cfg.Table.Eager.Store(true)
	return o
}

// lock begins a call from outside the core.
func (o *Output) lock() *work.List {
	w := o.env.Clock.Begin()
	o.mu.Lock()
	return w
}

func (o *Output) unlock(w *work.List) {
	o.mu.Unlock()
	w.Finish()
}

// pause lets the links take what the output has, in the middle of a call.
func (o *Output) pause(w *work.List) {
	o.mu.Unlock()
	w.Drain()
	o.mu.Lock()
}

func (o *Output) locked(f func(*work.List)) work.Func {
	return func(w *work.List) {
		o.mu.Lock()
		defer o.mu.Unlock()
		f(w)
	}
}

// Over reports whether the output has finished or failed. It takes no lock.
func (o *Output) Over() bool { return o.finished.Load() || o.failed.Load() }

// Emit queues an event behind the records written so far.
func (o *Output) Emit(index int, e *wire.Event) error {
	w := o.lock()
	defer o.unlock(w)
	if err := o.usable(w); err != nil {
		return err
	}
	s := segment{kind: anEvent, event: e}
	if index != All {
		var err error
		if s.target, err = o.channel(index); err != nil {
			return err
		}
	}
	if full := o.fullOfEvents(s.target); full != nil {
		return o.block(w, full)
	}
	o.emitted, o.busy = o.emitted || o.policy == nil, false
	o.put(w, s)
	return nil
}

// put queues an event or an end for one channel or for all, behind their records.
func (o *Output) put(w *work.List, s segment) {
	switch ch := s.target; {
	case o.policy != nil:
		o.harvest(w, &o.anyLane)
		o.shared.push(s)
		o.advance(w)
	case ch == nil:
		o.harvestAll(w)
		o.broadcast(w, s)
	default:
		o.harvest(w, &o.allLane)
		if l := ch.lane(); l != nil {
			o.harvest(w, l)
		}
		ch.trunk.push(w, s)
	}
}

func (o *Output) broadcast(w *work.List, s segment) {
	for _, t := range o.trunks {
		s.page.Retain()
		t.push(w, s)
	}
	s.page.Release()
}

func (o *Output) usable(w *work.List) error {
	switch {
	case o.err != nil:
		return o.failure(w)
	case o.finishing:
		return fault.Errorf(fault.ErrInvalid, "the output has been finished")
	}
	return nil
}

// channel returns a channel that may be written to.
func (o *Output) channel(index int) (*channel, error) {
	switch {
	case index < 0 || index >= len(o.channels):
		return nil, fault.Errorf(fault.ErrInvalid, "channel %d is out of range: the output has %d", index, len(o.channels))
	case o.channels[index].is(stopped):
		return nil, fault.Errorf(fault.ErrInvalid, "channel %d has been ended", index)
	}
	return o.channels[index], nil
}

// Wanted reports whether a channel's consumer, or any for Any and All, still wants records.
// Any goroutine may call it.
func (o *Output) Wanted(index int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if index < 0 || o.err != nil {
		return o.err == nil && o.wanted > 0
	}
	return index < len(o.channels) && !o.channels[index].is(stopped|unwanted)
}

func (o *Output) wake(w *work.List) {
	o.stall.set(notBlocked, w.Now)
	o.stalledOn = nil
	w.Signal(o.cfg.Ready)
}

// advance does whatever a change in the channels has made possible.
func (o *Output) advance(w *work.List) {
	if o.err == nil && o.policy != nil {
		o.bind(w)
	}
	if o.err == nil && o.syncing && o.synced() {
		o.syncing = false
		o.wake(w)
	}
	if o.err == nil && o.finishing {
		o.wrapUp(w)
	}
	o.tend(w)
}

// Shed gives back what memory the output has no use for just now. Any goroutine may call it.
func (o *Output) Shed() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.arena.Trim()
	o.arena.Trim()
}

// Chores looks at deadlines, and at what has gone unused. Any goroutine may call it.
func (o *Output) Chores(w *work.List) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.err != nil {
		return
	}
	o.arena.Trim()
	if o.stalledOn != nil {
		o.stall.set(o.causeOf(o.stalledOn), w.Now)
	} else if o.stall.cause == noMemory { // its share may have grown
		o.wake(w)
	}
	if o.policy != nil && !o.done {
		o.checkServed(w)
	}
	for _, t := range o.trunks {
		t.chores(w)
	}
}
