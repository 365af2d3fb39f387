package transport

import (
	"context"
	"sync/atomic"

	"github.com/shuffled/shuffled/internal/core/codec"
	"github.com/shuffled/shuffled/internal/core/framing"
	"github.com/shuffled/shuffled/internal/core/link"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// Compression is how an output packs its frames for other nodes. A frame that it
// would not shrink by an eighth is sent as it is.
type Compression uint8

// The kinds of compression.
const (
	NoCompression Compression = iota
	S2                        // fast
	Zstd                      // small
)

// OutputConfig describes one producer's end of an exchange.
type OutputConfig struct {
	Exchange string
	Subtask  int
	// To lists the consumers. Channel i leads to To[i].
	To          []Endpoint
	Compression Compression
	// Reroute makes a load-routed output keep each record until it is confirmed.
	// When a consumer aborts, or its node refuses connections or is silent for
	// [Config.LivenessTimeout], the others get what it had not confirmed, so such
	// records arrive at least once. If it opens again, it joins in again.
	// Records for a particular channel are never moved: losing one fails the output.
	Reroute bool
	// Ready, if set, makes calls return [ErrWouldBlock] instead of waiting. The
	// channel is then sent to, without blocking, when it is worth trying again.
	// It must have a buffer, and may be shared by several subtasks.
	Ready chan<- struct{}
}

// MinBuffers returns how many buffers of the pool the output is guaranteed, and
// so needs in order to open.
func (c OutputConfig) MinBuffers() int { return link.MinOutputBuffers(len(c.To), c.Reroute) }

// An Output is a producer's end of an exchange. It belongs to one goroutine at a
// time, except where a method says otherwise.
type Output struct {
	chunks    []*framing.Chunk // for All, Any, and each channel
	eager     *atomic.Bool
	maxRecord int

	node     *Node
	core     *link.Output
	id       Error
	ready    chan struct{} // nil if calls do not block
	unbind   func() bool   // from the context
	balanced bool
	reserved reservation
}

// OpenOutput opens an output. It does not wait for the consumers: they have
// [Config.OpenTimeout] to appear, and until then they exert backpressure. When
// ctx ends, the output is aborted. The caller must Close it.
func (n *Node) OpenOutput(ctx context.Context, cfg OutputConfig) (*Output, error) {
	o := &Output{node: n, maxRecord: n.maxRecord, id: Error{Exchange: cfg.Exchange, Subtask: cfg.Subtask, Output: true}}
	if err := o.open(ctx, cfg); err != nil {
		return nil, o.id.wrap(err)
	}
	return o, nil
}

func (o *Output) open(ctx context.Context, cfg OutputConfig) error {
	to, err := o.resolve(cfg.To)
	if err != nil {
		return err
	}
	if err := checkSubtask(cfg.Exchange, cfg.Subtask, cfg.Ready); err != nil {
		return err
	}
	if cfg.Compression > Zstd {
		return invalid("there is no compression %d", cfg.Compression)
	}
	if cfg.Ready == nil {
		o.ready = make(chan struct{}, 1)
		cfg.Ready = o.ready
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	o.core, err = o.node.core.OpenOutput(link.OutputConfig{
		Exchange: cfg.Exchange, Subtask: cfg.Subtask, To: to,
		Codec: codec.ID(cfg.Compression), Reroute: cfg.Reroute, Ready: cfg.Ready,
	})
	if err != nil {
		return err
	}
	o.chunks, o.eager = o.core.Chunks(), &o.core.Eager
	o.unbind = context.AfterFunc(ctx, func() { o.core.Abort(context.Cause(ctx)) })
	return nil
}

func (o *Output) resolve(to []Endpoint) ([]link.Endpoint, error) {
	if len(to) == 0 {
		return nil, invalid("an output needs at least one consumer")
	}
	resolved := make([]link.Endpoint, len(to))
	seen := make(map[link.Endpoint]bool, len(to))
	for i, e := range to {
		r := o.node.resolve(e)
		switch {
		case !wire.ValidName(r.Node):
			return nil, badName("node", r.Node)
		case r.Subtask < 0 || r.Subtask > wire.MaxIndex:
			return nil, invalid("consumer %d is out of range", r.Subtask)
		case seen[r]:
			return nil, invalid("consumer %s is listed twice", r)
		}
		resolved[i], seen[r] = r, true
	}
	return resolved, nil
}

// Node returns the node that the output is on.
func (o *Output) Node() *Node { return o.node }

// Subtask returns the producer's index.
func (o *Output) Subtask() int { return o.id.Subtask }

// Consumers returns the consumer of each channel. Any goroutine may call it.
func (o *Output) Consumers() []Endpoint {
	return convert(o.core.Consumers(), func(e link.Endpoint) Endpoint { return Endpoint(e) })
}

// SetConsumers makes channel i lead to to[i]. A consumer that stays keeps its
// queue and its order. One that goes gets what was written for it, and then the
// end of the stream. If the output is load-routed, any goroutine may call it.
func (o *Output) SetConsumers(to []Endpoint) error {
	resolved, err := o.resolve(to)
	if err == nil && !o.balanced {
		err = o.reserved.none()
	}
	if err == nil {
		err = o.core.SetConsumers(resolved)
	}
	if err == nil && !o.balanced {
		o.chunks = o.core.Chunks()
	}
	return o.id.wrap(err)
}

// Declare says how the producer routes, in up to 1,024 bytes of text, before its
// first record. A consumer whose producers declare different things fails with
// [ErrMismatch], naming both. A later call applies to consumers added after it.
func (o *Output) Declare(routing string) error {
	if routing == "" || len(routing) > wire.MaxText {
		return o.id.wrap(invalid("a declaration has 1 to %d bytes, not %d", wire.MaxText, len(routing)))
	}
	return o.id.wrap(o.core.Declare(routing))
}

// Sync waits until the consumers have confirmed every record written so far, as a
// source does before it commits its offsets. If ctx ends first, it returns that
// cause and the output carries on.
func (o *Output) Sync(ctx context.Context) error {
	for {
		err := o.core.Sync()
		if err != ErrWouldBlock || o.ready == nil { //nolint:errorlint // never wrapped
			return o.id.wrap(err)
		}
		select {
		case <-o.ready:
		case <-ctx.Done():
			return o.id.wrap(context.Cause(ctx))
		}
	}
}

// Err returns why the output has failed, or nil if it has not. A failure signals
// [OutputConfig.Ready], so even an idle producer hears of it.
func (o *Output) Err() error { return o.id.wrap(o.core.Err()) }

// Finish ends the stream, and returns nil once the consumers have confirmed every
// record. If ctx ends first, the output is aborted.
func (o *Output) Finish(ctx context.Context) error {
	if err := o.reserved.none(); err != nil {
		return o.id.wrap(err)
	}
	for {
		err := o.core.Finish()
		if err != ErrWouldBlock { //nolint:errorlint // never wrapped
			return o.id.wrap(err)
		}
		if ctx.Err() != nil {
			o.core.Abort(context.Cause(ctx))
			continue
		}
		if o.ready == nil {
			return err
		}
		select {
		case <-o.ready:
		case <-ctx.Done():
		}
	}
}

// Abort fails the output, unless it has finished, and passes the reason on to its
// consumers. Records still on their way are dropped. Any goroutine may call it.
func (o *Output) Abort(reason error) { o.core.Abort(orAborted(reason)) }

// Close frees the output, and aborts it unless it has finished. It returns nil,
// and may be called again.
func (o *Output) Close() error {
	o.unbind()
	o.reserved = reservation{}
	o.core.Close()
	return nil
}

// wait reports whether err asks for the call to be repeated, once that is worth it.
func (o *Output) wait(err error) bool {
	if err != ErrWouldBlock || o.ready == nil { //nolint:errorlint // never wrapped
		return false
	}
	<-o.ready
	return true
}

func orAborted(reason error) error {
	if reason == nil {
		return ErrAborted
	}
	return reason
}
