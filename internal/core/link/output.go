package link

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/codec"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// Destinations other than one channel.
const (
	Any = -1
	All = -2
)

// absenceGrace is how long from its opening a load-routed output waits for
// consumers that have not appeared. Ones that are merely slow to start then miss
// no event, and hear of the end even if the producer's process exits.
const absenceGrace = time.Second

// OutputConfig describes an output. The caller has checked names and indexes.
type OutputConfig struct {
	Exchange string
	Subtask  int
	To       []Endpoint
	Codec    codec.ID
	Reroute  bool
	Ready    chan<- struct{}
}

// An Output is a producer's end of an exchange. Its methods belong to the
// producer's goroutine unless they say otherwise.
type Output struct {
	// Eager is set while the producer must call Flush after it publishes a
	// record. While it is clear, the node's timer looks for them.
	Eager atomic.Bool

	node  *Node
	cfg   OutputConfig
	share *buffer.Share

	channels []*outChan // by index
	retiring []*outChan // removed, and not yet at their end
	opening  int        // channels in that state
	declared string

	lanes
	balancer

	stall        stall
	stalledOn    *backlog
	awaitsMemory bool
	awaitsLarge  bool // the memory that it awaits is held by its large records

	written, confirmed, rerouted uint64 // a broadcast record counts once per channel

	openedAt  time.Duration
	servedAt  time.Duration // when it last had a consumer, or no need of one
	accepted  bool          // by any consumer, ever
	emitted   bool          // an event, without a policy
	scheduled bool
	syncing   bool
	finishing bool
	ended     bool // every channel has been told to end
	done      bool
	err       *Failure
}

// MinOutputBuffers returns the buffers that an output to so many consumers is
// guaranteed: one to fill while another is sent, and enough to carve a small
// chunk for every channel twice over.
func MinOutputBuffers(consumers int, reroute bool) int {
	n := 2 + consumers/64
	if reroute {
		n += keptBuffers * consumers
	}
	return n
}

// OpenOutput opens an output, and starts to open its channels.
func (n *Node) OpenOutput(cfg OutputConfig) (*Output, error) {
	n.lock()
	defer n.unlock()
	k := key{cfg.Exchange, cfg.Subtask}
	if n.closing {
		return nil, errNodeClosed
	}
	if old := n.outputFor[k]; old != nil {
		if !old.done {
			return nil, errorf(ErrInvalid, "this output is already open")
		}
		old.abandon(errorf(ErrClosed, "the output was opened anew"))
	}
	o := &Output{node: n, cfg: cfg, openedAt: n.now, servedAt: n.now}
	// Asking for the whole first makes a refusal name all that is needed.
	whole, err := n.cfg.Pool.Open(MinOutputBuffers(len(cfg.To), cfg.Reroute))
	if err != nil {
		return nil, err
	}
	whole.Close()
	if o.share, err = n.cfg.Pool.Open(MinOutputBuffers(len(cfg.To), false)); err != nil {
		return nil, err
	}
	o.anyLane.init(nil)
	o.allLane.init(nil)
	o.Eager.Store(true)
	if err := o.setConsumers(cfg.To); err != nil {
		o.share.Close()
		return nil, err
	}
	n.outputFor[k] = o
	n.outputs = append(n.outputs, o)
	n.choresBy(n.now + chorePeriod)
	return o, nil
}

// Emit queues an event behind the records written so far.
func (o *Output) Emit(channel int, e *wire.Event) error {
	n := o.node
	n.lock()
	defer n.unlock()
	if err := o.usable(); err != nil {
		return err
	}
	var target *outChan
	if channel != All {
		if channel < 0 || channel >= len(o.channels) {
			return o.outOfRange(channel)
		}
		target = o.channels[channel]
	}
	if o.policy != nil {
		if o.shared.events >= maxQueuedEvents {
			return o.block(&o.shared)
		}
		o.harvest(&o.anyLane)
		o.shared.push(segment{event: e, target: target})
		o.schedule()
		return nil
	}
	targets := o.channels
	if target != nil {
		targets = o.channels[channel : channel+1]
	}
	for _, ch := range targets {
		if ch.queue.events >= maxQueuedEvents {
			return o.block(&ch.queue)
		}
	}
	o.emitted = true
	o.harvest(&o.allLane)
	for _, ch := range targets {
		o.harvest(&ch.lane)
		ch.queue.push(segment{event: e})
		ch.pump()
	}
	return nil
}

func (o *Output) usable() error {
	switch {
	case o.err != nil:
		return o.failure()
	case o.finishing:
		return errorf(ErrInvalid, "the output has been finished")
	}
	return nil
}

func (o *Output) outOfRange(channel int) error {
	return errorf(ErrInvalid, "channel %d is out of range: the output has %d", channel, len(o.channels))
}

func (o *Output) allChannels() []*outChan { return slices.Concat(o.channels, o.retiring) }

func (o *Output) wake() {
	o.stall.set(NotBlocked, o.node.now)
	o.stalledOn = nil
	o.node.signal(o.cfg.Ready)
}

// schedule has advance run before the lock is given up.
func (o *Output) schedule() {
	if !o.scheduled {
		o.scheduled = true
		o.node.scheduled.Push(o)
	}
}

func (o *Output) advance() {
	o.scheduled = false
	if o.err == nil && o.policy != nil {
		o.bind()
	}
	if o.err == nil && o.finishing {
		o.wrapUp()
	}
}

func (o *Output) chores() {
	n := o.node
	if o.err != nil {
		return
	}
	if o.awaitsMemory { // its share may have grown
		o.awaitsMemory = false
		o.wake()
	} else if o.stalledOn != nil {
		o.stall.set(o.causeOf(o.stalledOn), n.now)
	}
	if o.policy != nil && !o.done {
		o.checkServed()
	}
	if o.opening == 0 {
		return
	}
	for _, ch := range o.allChannels() {
		if ch.state == opening && n.overdue(ch.openedAt, n.cfg.OpenTimeout) {
			ch.expire()
		}
	}
	o.schedule()
}
