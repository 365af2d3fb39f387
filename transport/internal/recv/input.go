package recv

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

var errClosed = fault.Errorf(fault.ErrClosed, "the input was closed before it had confirmed the end of its stream")

// A Crowd is the inputs of one exchange on one node.
type Crowd struct {
	Size  atomic.Int32
	woken atomic.Int32 // have been signalled, and have yet to look
}

// Config describes an input. The caller has checked names and indexes.
type Config struct {
	Exchange      string
	Subtask       int
	Attempt       uint64
	Producers     int // or AllProducers
	FirstProducer int
	Elastic       bool
	Events        bool
	Ends          bool
	DeferConfirm  bool
	Latency       time.Duration // zero to find it
	OpenTimeout   time.Duration
	Ready         chan<- struct{}
	// Floor is the consumer's. While it is above zero, the consumer is to put back the rest of its
	// delivery and call Take or Overtake.
	Floor *atomic.Int64
}

// A Place is an input's entry in the node's registry.
type Place struct {
	Crowd *Crowd
	// Gone is run once the input needs nothing more of the node.
	Gone work.Task
}

// An Input is a consumer's end of an exchange. Its methods belong to the consumer's goroutine unless
// they say otherwise. A call that cannot go on returns [fault.ErrWouldBlock], and the ready channel
// is signalled when it is worth repeating.
type Input struct {
	env   *Env
	place Place

	retired, lingers atomic.Bool // written under mu
	opened           atomic.Bool

	mu      sync.Mutex
	queue   fifo.Queue[item]   // in order of arrival
	markers fifo.Queue[marker] // belong in that queue, and are kept apart because they are so many
	popped  uint64             // from its front, less those put back
	only    int                // the subtask that alone is to be read, or anyProducer
	ending
	idling
	gated   bool
	current current // the consumer's own, but for when it holds the lock
	lender  credit.Lender
	backing
	confirmer
	times     align.Times
	barriers  align.Barriers
	alignedAt time.Duration // since when a barrier is being aligned, or zero
	aligning  time.Duration // in all
	halted    bool          // at a barrier that it has delivered, for the sake of other inputs
	roster
	joining
	sidings
	overtaking
	loans
	pacing
	paused    map[fault.Endpoint]bool
	awaitedAt time.Duration // since when producers are missing
	cfg       Config
}

// ending is how far an input has come to its end.
type ending struct {
	err     *fault.Failure
	leaving bool
	done    bool // it has been read to its end, or has had enough
	gone    bool // Place.Gone has been run
}

// idling is the part of an Input that knows whether its consumer waits.
type idling struct {
	idleSince time.Duration // zero unless it does
	idle      time.Duration // in all
	woken     bool          // it counts in Crowd.woken
}

// NewInput returns an input that takes the share over.
func NewInput(env *Env, cfg Config, share *buffer.Share, place Place, now time.Duration) *Input {
	in := &Input{env: env, cfg: cfg, place: place, awaitedAt: now, only: anyProducer}
	in.arena = memory.NewArena(share, env.BufferSize, env.Large, nil)
	in.lender.Latency, in.lender.BufferSize, in.lender.Encrypted = cfg.Latency, env.BufferSize, env.Encrypted
	in.expect(max(cfg.Producers, 0))
	if in.uncounted() {
		in.missing = 1
	}
	in.times, in.barriers.Elastic = align.NewTimes(in.lanes), cfg.Elastic && cfg.Events
	in.patience.Task, in.overdue.Task = work.Func(in.losePatience), work.Func(in.checkReturn)
	return in
}

// lock begins a call from outside the core.
func (in *Input) lock() *work.List {
	w := in.env.Clock.Begin()
	in.mu.Lock()
	return w
}

func (in *Input) unlock(w *work.List) {
	in.settle(w)
	in.mu.Unlock()
	w.Finish()
}

// Retired reports whether the input's name is free for another. It takes no lock.
func (in *Input) Retired() bool { return in.retired.Load() }

// Opened says that the input has been offered every channel that was waiting for it.
func (in *Input) Opened() { in.opened.Store(true) }

// Lingers reports whether the input has had enough, and stays only to say so. It takes no lock.
func (in *Input) Lingers() bool { return in.lingers.Load() }

// Leave asks the load-routed producers to end their channels. Any goroutine may call it.
func (in *Input) Leave() {
	w := in.lock()
	defer in.unlock(w)
	if in.leaving || in.over() {
		return
	}
	in.leaving = true
	if in.missing == 0 || in.unbound {
		in.stopWaiting()
	}
	for ch := range in.channels {
		if ch.arrival != complete {
			ch.news |= wire.MarkLeave
			ch.mark(w, now)
		}
	}
	in.wake(w)
}

// stopWaiting takes no more producers. A leaving input does that only once it knows that those which
// are missing route by load, since bound records could go nowhere else.
func (in *Input) stopWaiting() {
	in.missing = 0
	in.times.Review()
	in.retired.Store(true)
}

// Enough ends the input without reading the rest. It stays to tell the producers that have yet to
// open.
func (in *Input) Enough() {
	w := in.lock()
	defer in.unlock(w)
	if in.over() {
		return
	}
	in.release(w, 0)
	in.done, in.enough = true, fault.Message(fault.ErrEnough)
	in.lingers.Store(true)
	in.giveUp(w, in.enough)
}

// Abort fails the input. Any goroutine may call it.
func (in *Input) Abort(err error) {
	w := in.lock()
	defer in.unlock(w)
	in.fail(w, err, "")
}

// Close aborts the input unless it has ended with everything confirmed, and releases the current
// delivery.
func (in *Input) Close() {
	w := in.lock()
	defer in.unlock(w)
	if in.enough == nil {
		in.fail(w, errClosed, "")
	}
	in.current.discard()
}

func (in *Input) over() bool { return in.done || in.err != nil }

// fail stops the input and tells its producers. The current delivery stays, since the consumer may
// be reading it.
func (in *Input) fail(w *work.List, err error, peer string) {
	switch {
	case in.enough != nil:
		in.stopWaiting()
	case in.err == nil && (!in.done || in.unsettled > 0):
		in.err = &fault.Failure{Peer: peer, Err: err}
		in.giveUp(w, fault.Message(err))
	}
}

// giveUp drops all that the input holds, and tells its producers why.
func (in *Input) giveUp(w *work.List, why *wire.Abort) {
	for ch := range in.channels {
		ch.tellRefusal(w, why)
		ch.drop(w)
		ch.arrival, ch.stage = broken, settled
	}
	in.open, in.unsettled = 0, 0
	in.free()
	w.Signal(in.cfg.Ready)
}

// free lets go of all but the channels that wait to be confirmed.
func (in *Input) free() {
	in.setWoken(false)
	in.idleSince, in.alignedAt = 0, 0
	for in.queue.Len() > 0 {
		it := in.queue.Pop()
		it.release()
	}
	in.markers = fifo.Queue[marker]{}
	in.forgive(in.lent)
	in.tail.Drop()
	in.arena.Close()
}

// settle ends a critical section: it passes on what the lender has decided, and lets the registry
// know what has become of the input.
func (in *Input) settle(w *work.List) {
	for a := in.lender.Moved(); a != nil; a = in.lender.Moved() {
		a.Owner.(*account).granted(w)
	}
	if in.expected {
		in.alert(w)
	}
	if !in.over() || in.gone || in.enough != nil && in.missing > 0 {
		return
	}
	in.retired.Store(true)
	if in.unsettled == 0 {
		in.gone = true
		in.overdue.Drop(w)
		in.patience.Drop(w)
		w.Do(in.place.Gone)
	}
}

func (in *Input) wake(w *work.List) {
	if in.idleSince != 0 {
		in.stopIdling(w)
		in.setWoken(true)
		in.awaySince = w.Now
		if in.kept { // it may be stuck before it has taken anything
			in.expectReturn(w)
		}
		w.Signal(in.cfg.Ready)
	}
}

func (in *Input) stopIdling(w *work.List) {
	in.idle += max(w.Now-in.idleSince, 0)
	in.lender.Fed(in.idleSince, w.Now)
	in.idleSince = 0
}

func (in *Input) setWoken(woken bool) {
	if woken && !in.woken {
		in.place.Crowd.woken.Add(1)
	} else if !woken && in.woken {
		in.place.Crowd.woken.Add(-1)
	}
	in.woken = woken
}

// Chores looks at deadlines, and at what has gone unused. Any goroutine may call it. strays names
// what the producers may have meant in place of the exchange.
func (in *Input) Chores(w *work.List, strays func() string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.settle(w)
	switch {
	case in.missing > 0 && in.err == nil && w.Overdue(in.awaitedAt, in.cfg.OpenTimeout):
		in.fail(w, in.waitedInVain(strays), "")
	case !in.over():
		in.moveOutStale()
		in.trim()
		in.back()
		in.lender.Review(w.Now)
		in.retryLarge(w)
		in.markAll(w)
	}
}
