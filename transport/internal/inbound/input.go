// Package inbound is a consumer's end of an exchange: one input's queue, the alignment of
// its events, its large records and its confirmations. It knows nothing of sockets or
// outputs, and leaves the sizing of credit to package flow.
//
//	attach.go    channels joining
//	account.go   items arriving, and reports leaving
//	take.go      what the consumer sees
//	aside.go     records of channels that may not be read yet
//	assemble.go  records that come in fragments
//	events.go    barriers and event time
//	confirm.go   the last word on each record
//	hold.go      batches that the consumer keeps
//
// An input has one lock, taken once for each delivery and never for a record. A call that
// cannot go on returns [fault.ErrWouldBlock], and the ready channel is signalled when it is
// worth repeating.
package inbound

import (
	"fmt"
	"math"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/flow"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// MinBuffers is what every input is guaranteed: a buffer to read from while another backs
// credit.
const MinBuffers = 2

// trust is how many times the bytes that it has read an input may have credit for.
const trust = 16

var errClosed = fault.Errorf(fault.ErrClosed, "the input was closed before it had confirmed the end of its stream")

// Env is what all of a node's inputs share.
type Env struct {
	Name        string
	Clock       *work.Clock
	BufferSize  int
	MaxRecord   int
	MaxChannels int // of an elastic input
	Large       *memory.Budget
	Encrypted   bool
	Leaks       Leaks
}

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
	Producers     int // zero if Elastic
	FirstProducer int
	Elastic       bool
	Events        bool
	Ends          bool
	DeferConfirm  bool
	Latency       time.Duration // zero to find it
	OpenTimeout   time.Duration
	Ready         chan<- struct{}
}

// A Place is an input's entry in the node's registry.
type Place struct {
	Crowd *Crowd
	// Doubtful is true if an earlier input of this name failed without having met all its
	// producers, whose channels may therefore still be on their way.
	Doubtful bool
	// Gone is run once the input needs nothing more of the node.
	Gone work.Task
	// Meet offers the input the channels that are waiting for it.
	Meet work.Task
}

// An Input is a consumer's end of an exchange. Its methods belong to the consumer's
// goroutine unless they say otherwise.
type Input struct {
	env   *Env
	cfg   Config
	place Place

	retired, unmet, lingers atomic.Bool // written under mu
	opened                  atomic.Bool

	mu                     sync.Mutex
	arena                  *memory.Arena
	lender                 flow.Lender
	reserved, mostReserved int    // buffers that the arena is sure of, and has ever been
	read, backedAt         uint64 // bytes, now and when that was last looked at
	accounts               []*account
	roster

	queue   fifo.Queue[item]   // in order of arrival
	markers fifo.Queue[marker] // belong in that queue, and are kept apart because they are so many
	popped  uint64             // from its front, less those put back
	current current            // the consumer's own, but for when it holds the lock
	sidings
	aligner
	confirmer

	openedAt, idleSince time.Duration
	idle                time.Duration
	markedAt            time.Duration // when the marks of all channels were last sent
	reviewed            uint64        // delivered at the last chores
	marked              uint64        // confirmed at that time
	watching            bool          // some producer has asked for its marks
	woken               bool
	leaving, done, gone bool
	err                 *fault.Failure
}

// New returns an input that takes the share over.
func New(env *Env, cfg Config, share *buffer.Share, place Place, now time.Duration) *Input {
	in := &Input{env: env, cfg: cfg, place: place, openedAt: now, arena: memory.NewArena(share, env.BufferSize, env.Large, nil)}
	in.lender.Latency, in.lender.BufferSize, in.lender.Encrypted = cfg.Latency, env.BufferSize, env.Encrypted
	in.producers, in.missing = make([]*channel, cfg.Producers), cfg.Producers
	in.eventTime, in.least = math.MinInt64, math.MinInt64
	in.unmet.Store(in.missing > 0)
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

// Retired reports whether the input's name is free for another, and if so whether it had
// yet to meet some producer. It takes no lock.
func (in *Input) Retired() (retired, unmet bool) { return in.retired.Load(), in.unmet.Load() }

// Opening implements [dispatch.Input]. It takes no lock.
func (in *Input) Opening() bool { return !in.opened.Load() }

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
	if in.leaving = true; in.missing == 0 || in.unbound {
		in.stopWaiting()
	}
	for ch := range in.channels {
		if !ch.is(closed | ended) {
			ch.flags |= toLeave
			ch.mark(w, now)
		}
	}
	in.wake(w)
}

// stopWaiting takes no more producers. A leaving input does that only once it knows that
// those which are missing route by load, since bound records could go nowhere else.
func (in *Input) stopWaiting() {
	in.missing, in.timeMoved = 0, true
	in.retired.Store(true)
	in.unmet.Store(false)
}

// Enough ends the input without reading the rest. It stays to tell the producers that have
// yet to open.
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

// Close aborts the input unless it has ended with everything confirmed, and releases the
// current delivery.
func (in *Input) Close() {
	w := in.lock()
	defer in.unlock(w)
	if in.enough == nil {
		in.fail(w, errClosed, "")
	}
	in.current.discard()
}

func (in *Input) over() bool { return in.done || in.err != nil }

// fail stops the input and tells its producers. The current delivery stays, since the
// consumer may be reading it.
func (in *Input) fail(w *work.List, err error, peer string) {
	switch {
	case in.enough != nil:
		in.stopWaiting()
	case in.err == nil && (!in.done || in.unsettled > 0):
		in.err = &fault.Failure{Peer: peer, Err: err}
		in.giveUp(w, fault.Message(err))
	}
}

// free lets go of all but the channels that wait to be confirmed.
func (in *Input) free() {
	in.setWoken(false)
	in.idleSince = 0
	for in.queue.Len() > 0 {
		it := in.queue.Pop()
		it.Release()
	}
	in.markers = fifo.Queue[marker]{}
	in.arena.Close()
}

// settle ends a critical section: it passes on what the lender has decided, and lets the
// registry know what has become of the input.
func (in *Input) settle(w *work.List) {
	for a := in.lender.Moved(); a != nil; a = in.lender.Moved() {
		a.Owner.(*account).granted(w)
	}
	if in.gone || !in.over() || in.enough != nil && in.missing > 0 {
		return
	}
	if in.retired.Store(true); in.unsettled == 0 {
		in.gone = true
		w.Do(in.place.Gone)
	}
}

func (in *Input) wake(w *work.List) {
	if in.idleSince != 0 {
		in.stopIdling(w)
		in.setWoken(true)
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

// back has the pool set aside as much memory as the input has use for, and tells the lender
// what that can hold.
func (in *Input) back() {
	l, size := &in.lender, uint64(in.env.BufferSize)
	l.Crowd, l.Missing = int(in.place.Crowd.Size.Load()), in.missing > 0
	var want uint64
	in.backedAt = in.read
	if len(in.accounts) > 0 {
		var rtt time.Duration
		for _, a := range in.accounts {
			a.RTT = a.inlet.RTT()
			rtt = max(rtt, a.RTT)
		}
		// A little over the window leaves room for a frame that has to be asked for.
		// Memory is borrowed only as far as there is evidence of its use, so that the first
		// inputs to open leave room for the rest.
		want = min(l.Bytes(rtt)+in.asideBytes+2*size, uint64(in.arena.Limit()/2)*size, max(trust*in.read, size))
	}
	// What has been granted stays backed, also after the share has shrunk.
	want = max(want, l.Outstanding())
	in.reserved = in.arena.Reserve(max(2*int((want+size-1)/size)-1+in.arena.Pinned(), MinBuffers))
	in.mostReserved = max(in.mostReserved, in.reserved)
	in.tellMemory()
}

// tellMemory counts on half of the memory: frames are packed one after another, and one that
// does not fit starts the next buffer.
func (in *Input) tellMemory() {
	usable := in.reserved - in.arena.Pinned()
	capacity := uint64(max(usable+1, 0) / 2 * in.env.BufferSize)
	in.lender.SetMemory(capacity-min(capacity, in.asideBytes), usable > 0)
}

// Chores looks at deadlines, and at what has gone unused. Any goroutine may call it.
// strays names what the producers may have meant in place of the exchange.
func (in *Input) Chores(w *work.List, strays func() string) {
	in.mu.Lock()
	late := in.missing > 0 && in.err == nil && w.Overdue(in.openedAt, in.cfg.OpenTimeout)
	in.mu.Unlock()
	hint := ""
	if late {
		hint = strays()
	}
	in.mu.Lock()
	defer in.mu.Unlock()
	defer in.settle(w)
	switch {
	case late && in.missing > 0:
		in.fail(w, fault.Errorf(fault.ErrTimeout, "waited %v for producer %s of exchange %q%s",
			in.cfg.OpenTimeout, in.absentees(), in.cfg.Exchange, hint), "")
	case !in.over():
		in.arena.Trim()
		in.back()
		in.lender.Review(w.Now)
		in.retryLarge(w)
		in.markAll(w)
	}
}

// Shed gives back what memory the input has no use for just now. Any goroutine may call it.
func (in *Input) Shed() {
	w := in.lock()
	defer in.unlock(w)
	if !in.over() {
		in.arena.Trim()
		in.arena.Trim()
		in.read = 0
		in.back()
	}
}

// Stuck reports whether a channel waits for memory, which only Chores may free.
func (in *Input) Stuck() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.lender.Waiting()
}

func (in *Input) absentees() string {
	const most = 8
	var names []string
	for i, ch := range in.producers {
		if ch == nil && len(names) < most {
			names = append(names, fmt.Sprint(in.cfg.FirstProducer+i))
		}
	}
	if in.missing > most {
		names = append(names, fmt.Sprintf("and %d more", in.missing-most))
	}
	return strings.Join(names, ", ")
}
