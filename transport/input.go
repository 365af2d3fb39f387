package transport

import (
	"context"

	"github.com/shuffled/shuffled/internal/core/link"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// maxProducers bounds what an input keeps for producers that have yet to open.
const maxProducers = 1 << 20

// InputConfig describes one consumer's end of an exchange.
type InputConfig struct {
	Exchange string
	Subtask  int
	// Producers is how many producers feed this input, one by default. Their
	// subtasks count up from FirstProducer, and any other is refused.
	Producers     int
	FirstProducer int
	// Elastic takes whichever producers come, in place of a fixed number. The
	// input then outlives them, even those that fail, and ends only after
	// [Input.Leave]. With Events it reports each one's end.
	Elastic bool
	// Events makes [Input.Next] stop at events as well as records.
	Events bool
	// DeferConfirm leaves confirming to [Input.Confirm]. Otherwise a record is
	// confirmed some time after the consumer has read past it.
	DeferConfirm bool
	// Ready, if set, makes [Input.Next] return false with [ErrWouldBlock] instead
	// of waiting. See [OutputConfig.Ready].
	Ready chan<- struct{}
}

// MinBuffers returns how many buffers of the pool the input is guaranteed, and so
// needs in order to open.
func (c InputConfig) MinBuffers() int { return link.MinInputBuffers }

func (c *InputConfig) check() error {
	switch {
	case c.Elastic && (c.Producers != 0 || c.FirstProducer != 0):
		return invalid("an elastic input has no fixed producers")
	case c.Producers < 0 || c.Producers > maxProducers || c.FirstProducer < 0 || c.FirstProducer > wire.MaxIndex-c.Producers:
		return invalid("%d producers from subtask %d on are out of range", c.Producers, c.FirstProducer)
	}
	return checkSubtask(c.Exchange, c.Subtask, c.Ready)
}

// An Input is a consumer's end of an exchange. It belongs to one goroutine at a
// time, except where a method says otherwise.
type Input struct {
	// The current record is frame.Data[start:end], and left more follow it.
	start, end, left int
	frame            link.Delivery

	event *Event
	err   error
	over  bool // err is final

	node   *Node
	core   *link.Input
	id     Error
	ready  chan struct{} // nil if calls do not block
	unbind func() bool   // from the context
}

// OpenInput opens an input. It does not wait for the producers: they have
// [Config.OpenTimeout] to appear. When ctx ends, the input is aborted. The caller
// must Close it.
func (n *Node) OpenInput(ctx context.Context, cfg InputConfig) (*Input, error) {
	in := &Input{node: n, id: Error{Exchange: cfg.Exchange, Subtask: cfg.Subtask}}
	err := cfg.check()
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
	if !cfg.Elastic {
		cfg.Producers = max(cfg.Producers, 1)
	}
	if in.core, err = n.core.OpenInput(link.InputConfig(cfg)); err != nil {
		return nil, in.id.wrap(err)
	}
	in.err = in.id.wrap(invalid("the stream has not been read to its end"))
	in.unbind = context.AfterFunc(ctx, func() { in.core.Abort(context.Cause(ctx)) })
	return in, nil
}

// Pause stops a producer's records and events, from the next call of Next, and
// takes back its credit. The other producers go on.
func (in *Input) Pause(producer Endpoint) {
	if in.core.Pause(in.node.resolve(producer), in.frame.Data[in.end:], in.left) {
		in.frame.Data, in.left = in.frame.Data[:in.end], 0
	}
}

// Resume undoes Pause. Any goroutine may call it.
func (in *Input) Resume(producer Endpoint) { in.core.Resume(in.node.resolve(producer)) }

// Proceed lets the input go on after a gated barrier has been delivered. Any
// goroutine may call it.
func (in *Input) Proceed() { in.core.Proceed() }

// Confirm confirms the n oldest records that have been read and not confirmed,
// under [InputConfig.DeferConfirm]. It may be called after the stream's end, until
// Close. Any goroutine may call it.
func (in *Input) Confirm(n int) error { return in.id.wrap(in.core.Confirm(n)) }

// Leave takes the consumer out of a load-routed exchange without loss. Producers
// stop choosing it, and the stream ends once it has read what they had already
// sent. Producers that are not load-routed carry on until they finish. Any
// goroutine may call it.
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
	return nil
}
