// Package send is the producers' side of the core. An [Output] is one producer's chunks, queues and
// channels. A [Sender] decides what enters one link, and keeps that link's credit. The package knows
// nothing of sockets or inputs, and leaves the bounds on queues to package credit and the choice
// among consumers to package balance.
//
// In the order in which a record meets them:
//
//	write.go     the producer's calls, with events.go; route.go, unbound.go and replay.go are the kinds of output
//	lane.go      the chunks that it appends to; flush.go collects those that are part full
//	backlog.go   how much may wait; stall.go times the waits, and spill.go lets a disk take more
//	trunk.go     the channels to one node, and their common queue; consumers.go changes them
//	sender.go    the turn to send; line.go and account.go are who waits for it
//	bundle.go    frames for several channels; split.go is for when some cannot take their part
//	pump.go      frames for one channel; channel.go has its states
//	overtake.go  what a barrier that overtakes does to the queues; overdraft.go keeps its producer free
//	reclaim.go   taking records back from a slow consumer
//	batch.go     the frames of one round
//	answers.go   what consumers say of accounts, and marks.go of channels
//	finish.go    the end
//
// An output has one lock, which is taken for a frame and never for a record. A sender's state has
// none: it belongs to whoever has its turn, who takes the outputs' locks one at a time.
package send

import (
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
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
	Sender func(w *work.List, node string, cfg *Config) *Sender

	choosing sync.Mutex   // lets one policy run at a time, as policies have been promised
	busy     atomic.Int64 // outputs whose chunks are being swept
}

// Config describes an output. The caller has checked names and indexes.
type Config struct {
	Exchange    string
	Subtask     int
	Attempt     uint64
	Producers   int   // that the exchange has, or zero
	JoinAt      int64 // the barrier at which this one joins them, or zero
	Codec       codec.ID
	Reroute     bool
	RunAhead    int
	Latency     time.Duration // zero for the default
	OpenTimeout time.Duration
	Ready       chan<- struct{}
	// Table is the producer's, and is kept up to date by its own calls. Without one the output is a
	// replay: it has no producer, and its channels come by Serve.
	Table *framing.Table
	// Disk may be nil. It may want buffers of its own.
	Disk        Disk
	DiskBuffers int
}

// MinBuffers returns the buffers that an output to so many consumers is guaranteed: one to fill while
// another is sent, some to keep each channel's records in if it reroutes, and what it may run ahead
// by, twice over for what is lost between chunks.
func (c *Config) MinBuffers(consumers, bufferSize int) int {
	n := 2 + c.DiskBuffers + (2*c.RunAhead+bufferSize-1)/bufferSize
	if c.Reroute {
		n += balance.KeptBuffers * consumers
	}
	return n
}

// A phase is how far an output has come. It only ever rises, and stays where it was when the output
// fails.
type phase uint8

const (
	writing   phase = iota
	finishing       // the producer has written all
	ended           // every channel has been told to end
	done
)

// An Output is a producer's end of an exchange. Its methods belong to the producer's goroutine unless
// they say otherwise. A call that cannot go on returns [fault.ErrWouldBlock], and the ready channel is
// signalled when it is worth repeating.
type Output struct {
	env *Env

	finished, failed atomic.Bool // written under mu

	mu       sync.Mutex
	phase    phase
	syncing  bool
	begun    bool // it has been given its first consumers
	accepted bool // by any consumer, ever
	err      *fault.Failure
	route    route
	arena    *memory.Arena
	channels []*channel // by index
	trunks   []*trunk   // that have a channel which is not closed
	spill    *spill     // nil without a disk
	lanes
	totals
	debts
	reclaims
	overdraft overdraft

	stall     stall
	stalledOn *backlog

	cfg      Config
	gone     work.Task // nil once it has been run
	declared string
	emitted
	spare    *side
	openedAt time.Duration
}

// totals are an output's counts. A broadcast record counts once for each channel.
type totals struct {
	written, confirmed, rerouted, dropped uint64
	queued                                credit.Amount
	unconfirmed                           uint64 // sent on channels that are not closed
	active, wanted                        int    // of its channels: not stopped, and of use to their consumers too
	live, opening                         int    // of all: not closed, and not accepted either
}

// NewOutput returns an output that takes the share over. It has no channels until SetConsumers. gone
// is run once it needs nothing more of the node.
func NewOutput(env *Env, cfg Config, share *buffer.Share, gone work.Task, now time.Duration) *Output {
	o := &Output{env: env, cfg: cfg, gone: gone, openedAt: now, arena: memory.NewArena(share, env.BufferSize, env.Large, cfg.Ready)}
	o.route, o.sweeper.Task = &undecided{bound: bound{o}}, o.locked(o.sweep)
	o.patience.Task = o.locked(o.losePatience)
	if cfg.Table == nil {
		o.route, o.cfg.Table = &replay{bound: bound{o}}, new(framing.Table)
	}
	if cfg.Disk != nil {
		o.startSpill()
	}
	o.layOut()
	o.cfg.Table.MaxRecord = env.Large.MaxRecord
	o.cfg.Table.Eager.Store(true)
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

func (o *Output) usable(w *work.List) error {
	switch {
	case o.err != nil:
		return o.failure(w)
	case o.phase != writing:
		return fault.Errorf(fault.ErrInvalid, "the output has been finished")
	}
	return nil
}

func (o *Output) wake(w *work.List) {
	o.stall.set(notBlocked, w.Now)
	o.stalledOn = nil
	w.Signal(o.cfg.Ready)
}

// advance does whatever a change in the channels has made possible.
func (o *Output) advance(w *work.List) {
	if o.err == nil {
		o.route.advance(w)
	}
	if o.err == nil && o.syncing && o.synced() {
		o.syncing = false
		o.wake(w)
	}
	if o.err == nil && o.phase != writing {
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
	o.reviewStall(w)
	if o.stalledOn == nil && o.stall.cause == noMemory { // its share may have grown
		o.wake(w)
	}
	o.route.chores(w)
	for _, t := range o.trunks {
		t.chores(w)
	}
}
