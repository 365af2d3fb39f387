package transport

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// NoProducers in [InputConfig.Producers] makes an input that ends at once.
const NoProducers = -1 << 31

var errUnread = invalid("the stream has not been read to its end")

// InputConfig describes one consumer's end of an exchange.
type InputConfig struct {
	// Exchange is the name that the producers and their consumers share.
	Exchange string
	// Subtask is this consumer's number in the exchange, by which producers name it in
	// an [Endpoint].
	Subtask int
	// Producers is how many producers feed this input, or [NoProducers]. Their subtasks
	// count up from FirstProducer. Left out, it is all that the exchange has by
	// [OutputConfig.Producers], or one if FirstProducer is set. If neither end gives a
	// count, or another producer comes, both ends fail with [ErrMismatch].
	Producers     int
	FirstProducer int
	// Elastic takes whichever producers come, in place of a fixed number. The
	// input then outlives them, even those that fail, and ends only after
	// [Input.Leave]. With Events or Ends it reports each one's end. Without
	// them, a producer that failed makes [Input.Err] say so at the end.
	//
	// With Producers it waits for those before it delivers any time or barrier. With Events
	// it fails with [ErrMismatch] if a producer brings a barrier that was delivered without it.
	Elastic bool
	// Events makes [Input.Next] stop at events as well as records. Without it they are
	// skipped, but barriers are still aligned.
	Events bool
	// DeferConfirm leaves confirming to [Input.Confirm]. Otherwise a record is
	// confirmed some time after the consumer has read past it.
	DeferConfirm bool
	// Ready, if set, makes [Input.Next] return false with [ErrWouldBlock] instead
	// of waiting. See [OutputConfig.Ready].
	Ready chan<- struct{}

	// Attempt is that of the producers. See [OutputConfig.Attempt].
	Attempt uint64
	// Ends makes Next stop at each producer's end, as an [EventProducerEnded].
	Ends bool
	// OpenTimeout and Latency, if set, take the place of those in the node's [Config].
	OpenTimeout, Latency time.Duration
}

// MinBuffers returns how many buffers of the pool the input is guaranteed, and so
// needs in order to open.
func (c InputConfig) MinBuffers() int { return recv.MinBuffers }

func (c *InputConfig) check() error {
	switch {
	case c.Elastic && c.Producers <= 0 && (c.Producers != 0 || c.FirstProducer != 0):
		return invalid("an elastic input has no fixed producers, but for a number of them to wait for")
	case c.Producers < 0 && c.Producers != NoProducers || c.Producers > recv.MaxProducers || c.FirstProducer < 0 || c.FirstProducer > wire.MaxIndex-max(c.Producers, 0):
		return invalid("%d producers from subtask %d on are out of range", c.Producers, c.FirstProducer)
	}
	return checkSubtask(c.Exchange, c.Subtask, c.Latency, c.Ready)
}

// expected returns Producers as the core takes it.
func (c *InputConfig) expected() int {
	switch {
	case c.Elastic || c.Producers != 0:
		return max(c.Producers, 0)
	case c.FirstProducer != 0:
		return 1
	}
	return recv.AllProducers
}

// An Input is a consumer's end of an exchange. It belongs to one goroutine at a
// time, except where a method says otherwise.
type Input struct {
	cursor
	// floor is how many records must be left for Next not to ask the core. The core raises it
	// from zero to get the consumer's attention.
	floor atomic.Int64

	err  error
	over bool // err is final
	only int  // the producer that was last given to NextFrom, or -1

	events, united bool

	node *Node
	core *recv.Input
	id   Error
	waiter
	unbind     func() bool // from the context
	stopAsking func()      // nil unless it replays
}

// OpenInput opens an input. It does not wait for the producers: they have
// [Config.OpenTimeout] to appear. When ctx ends, the input is aborted. The caller
// must Close it.
func (n *Node) OpenInput(ctx context.Context, cfg InputConfig) (*Input, error) {
	return n.openInput(ctx, cfg, n.pool, nil)
}

func (n *Node) openInput(ctx context.Context, cfg InputConfig, from node.Supply, sources []Source) (*Input, error) {
	in := &Input{node: n, only: -1, events: cfg.Events, id: Error{Exchange: cfg.Exchange, Subtask: cfg.Subtask}}
	asker, err := n.newAsker(&cfg, sources)
	if err == nil {
		err = cfg.check()
	}
	if err == nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, in.id.wrap(err)
	}
	if cfg.Ready == nil {
		in.ready = make(chan struct{}, 1)
		cfg.Ready = in.ready
	}
	in.core, err = n.core.OpenInput(recv.Config{
		Exchange: cfg.Exchange, Subtask: cfg.Subtask, Attempt: cfg.Attempt, Producers: cfg.expected(), FirstProducer: cfg.FirstProducer,
		Elastic: cfg.Elastic, Events: cfg.Events, Ends: cfg.Ends, DeferConfirm: cfg.DeferConfirm,
		Latency: cfg.Latency, OpenTimeout: cfg.OpenTimeout, Ready: cfg.Ready, Floor: &in.floor,
	}, from)
	if err != nil {
		return nil, in.id.wrap(err)
	}
	in.err = in.id.wrap(errUnread)
	if asker != nil {
		asker.Start(in.core)
		in.stopAsking = asker.Close
	}
	in.unbind = context.AfterFunc(ctx, func() { in.core.Abort(context.Cause(ctx)) })
	return in, nil
}

// Pause stops a producer's records and events, from the next call of Next, and
// has it send no more. The other producers go on. An input with fixed producers fails
// with [ErrInvalid] if it cannot have that one.
func (in *Input) Pause(producer Endpoint) {
	if in.core.Pause(in.node.resolve(producer), in.unread()) {
		in.dropUnread()
	}
}

// Enough ends the input early and without error, as for a LIMIT. Its producers drop what is
// meant for it, and [Output.Wanted] tells them so.
func (in *Input) Enough() {
	in.forget()
	in.core.Enough()
	in.only = -1
	in.nextSlowly()
}

// SetDeadline makes Next give up waiting at the given time, with [ErrDeadline] in Err. The
// input carries on. The zero time means never.
func (in *Input) SetDeadline(t time.Time) { in.deadline = t }

// Resume undoes Pause. Any goroutine may call it.
func (in *Input) Resume(producer Endpoint) { in.core.Resume(in.node.resolve(producer)) }

// Proceed lets the input go on after a gated barrier has been delivered. Any
// goroutine may call it.
func (in *Input) Proceed() { in.core.Proceed() }

// DropBarrier gives up the checkpoints up to a barrier's number, whether that has come or not.
// Channels that wait for them go on, and the consumer gets an [EventBarrierDropped]. A barrier
// that is gated or changes the producers cannot be dropped: the call is refused if one is being
// aligned, and the input fails if one comes later. Any goroutine may call it.
func (in *Input) DropBarrier(barrier int64) error { return in.id.wrap(in.core.DropBarrier(barrier)) }

// Confirm confirms the n oldest records that have been read and not confirmed,
// under [InputConfig.DeferConfirm]. It may be called after the stream's end, until
// Close. Any goroutine may call it.
func (in *Input) Confirm(n int) error { return in.id.wrap(in.core.Confirm(n)) }

// Leave takes the consumer out of a load-routed exchange without loss. Producers
// stop choosing it, and the stream ends once it has read what they had already
// sent. Producers that are not load-routed carry on until they finish, so an input with
// fixed producers waits for those yet to open until one of them has shown that it routes
// by load. Any goroutine may call it.
func (in *Input) Leave() { in.core.Leave() }

// Abort fails the input and passes the reason on to its producers. Any goroutine
// may call it.
func (in *Input) Abort(reason error) { in.core.Abort(orAborted(reason)) }

// Close frees the input, and aborts it unless its stream has ended with every
// record confirmed. It returns nil, and may be called again.
func (in *Input) Close() error {
	in.unbind()
	in.forget()
	in.core.Close()
	if in.stopAsking != nil {
		in.stopAsking()
	}
	return nil
}
