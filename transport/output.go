package transport

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/wire"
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
	// Exchange is the name that the producers and their consumers share.
	Exchange string
	// Subtask is this producer's number in the exchange, counted from zero.
	Subtask int
	// Producers is how many producers the exchange has. Its inputs then need not say. An
	// output that is kept must give it.
	Producers int
	// JoinAt makes the producer join a running exchange at that barrier, for which the others call
	// [Output.SetProducers]. Producers is then the new number. What it writes is delivered after
	// that barrier, and it waits for that without a deadline.
	JoinAt int64
	// To lists the consumers. Channel i leads to To[i].
	To []Endpoint
	// Compression packs what goes to other nodes. Consumers need no setting for it.
	Compression Compression
	// Reroute makes a load-routed output keep each record until its consumer confirms it.
	// When a consumer is lost, the others get what it had not confirmed, so those records
	// arrive at least once. A consumer is lost when it aborts, or when its node closes,
	// restarts, refuses connections or is silent for [Config.LivenessTimeout]. If it opens
	// again, it joins in again.
	//
	// A consumer that slows down or stops hands back the records that it has not begun, and
	// the others get those exactly once. They lose their order, but never cross an event.
	//
	// Records for a particular channel are never moved: losing one fails the output.
	Reroute bool
	// Ready, if set, makes calls return [ErrWouldBlock] instead of waiting. The
	// channel is then sent to, without blocking, when it is worth trying again.
	// It must have a buffer, and may be shared by several subtasks.
	Ready chan<- struct{}

	// Attempt numbers the runs of an exchange, and all its ends give the same. Ends of
	// different attempts never meet, and a higher one fails the lower with [ErrAborted].
	Attempt uint64
	// RunAhead is how many bytes of records the producer can write for consumers that are
	// not reading, in all, before it waits. Each record counts three bytes more than its size.
	// Twice RunAhead is reserved when the output opens. By default the queues are bounded in
	// time, and a consumer that has stopped admits a few records. Event times do not count,
	// since those that wait give way to later ones. Up to 64 other events may wait.
	RunAhead int
	// OpenTimeout and Latency, if set, take the place of those in the node's [Config].
	OpenTimeout, Latency time.Duration

	// Storage lets the output use the disk, so as not to wait for its consumers.
	Storage Storage
	// SpillTimeout is how long a write under [Spill] waits at [Config.SpillLimit] before the
	// output fails with [ErrQuota], a minute by default. If negative, it waits on.
	SpillTimeout time.Duration
}

// MinBuffers returns how many buffers of the pool the output is guaranteed, and
// so needs in order to open. RunAhead is counted in buffers of the default size.
func (c OutputConfig) MinBuffers() int { return c.minBuffers(buffer.DefaultSize) }

func (c *OutputConfig) checkMemory() error {
	if c.RunAhead < 0 || c.RunAhead > maxRecord {
		return invalid("RunAhead is %d, and must be from 0 to %d", c.RunAhead, maxRecord)
	}
	return nil
}

func (c *OutputConfig) checkProducers() error {
	switch {
	case c.Producers < 0 || c.Producers-1 > wire.MaxIndex:
		return invalid("Producers is %d, which is out of range", c.Producers)
	case c.Producers > 0 && c.Subtask >= c.Producers:
		return invalid("subtask %d is not one of the exchange's %d Producers, which are counted from zero", c.Subtask, c.Producers)
	case c.JoinAt < 0 || c.JoinAt != 0 && c.Storage == Keep:
		return invalid("JoinAt is %d, and must be above zero, on an output that is not kept", c.JoinAt)
	case c.Producers == 0 && c.Storage == Keep:
		return invalid("an output that is kept needs OutputConfig.Producers, the number of producers in its exchange")
	}
	return nil
}

func (c *OutputConfig) minBuffers(size int) int {
	return (&send.Config{Reroute: c.Reroute, RunAhead: c.RunAhead, DiskBuffers: c.Storage.buffers()}).MinBuffers(len(c.To), size)
}

// An Output is a producer's end of an exchange. It belongs to one goroutine at a
// time, except where a method says otherwise.
type Output struct {
	table framing.Table

	node   *Node
	core   outputCore
	supply node.Supply
	id     Error
	waiter
	unbind   func() bool // from the context
	balanced bool
	reserved space
}

// An outputCore is all of an output but the fast path of its writes. It sends, or else it keeps.
// A call that has to wait returns ErrWouldBlock.
type outputCore interface {
	Prepare(channel, size int) ([]byte, error)
	Commit(channel, size int) error
	Discard()
	Give(channel int, record []byte, back func()) error
	Flush(channel int) error
	Emit(channel int, e *wire.Event) error
	End(channel int) error

	Declare(routing string) error
	SetPolicy(func([]balance.Offer) int) error
	SetConsumers(to []fault.Endpoint, take func(int) (*buffer.Share, error)) error
	SetProducers(barrier int64, producers int) error
	Consumers() []fault.Endpoint
	Wanted(channel int) bool
	Stats(channels bool) send.Stats

	Sync() error
	Finish() error
	Err() error
	Abort(error)
	Close()
}

// OpenOutput opens an output. It does not wait for the consumers: they have
// [Config.OpenTimeout] to appear, and until then they exert backpressure. When
// ctx ends, the output is aborted. The caller must Close it.
func (n *Node) OpenOutput(ctx context.Context, cfg OutputConfig) (*Output, error) {
	return n.openOutput(ctx, cfg, n.pool)
}

func (n *Node) openOutput(ctx context.Context, cfg OutputConfig, from node.Supply) (*Output, error) {
	o := &Output{node: n, supply: from, id: Error{Exchange: cfg.Exchange, Subtask: cfg.Subtask, Output: true}}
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
	if err := checkSubtask(cfg.Exchange, cfg.Subtask, cfg.Latency, cfg.Ready); err != nil {
		return err
	}
	if err := cfg.checkProducers(); err != nil {
		return err
	}
	if cfg.Compression > Zstd {
		return invalid("there is no compression %d", cfg.Compression)
	}
	if err := cfg.checkMemory(); err != nil {
		return err
	}
	if cfg.Ready == nil {
		o.ready = make(chan struct{}, 1)
		cfg.Ready = o.ready
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	o.core, err = o.openCore(&cfg, send.Config{
		Exchange: cfg.Exchange, Subtask: cfg.Subtask, Attempt: cfg.Attempt, Producers: cfg.Producers, JoinAt: cfg.JoinAt,
		Codec: codec.ID(cfg.Compression), Reroute: cfg.Reroute,
		RunAhead: cfg.RunAhead, Latency: cfg.Latency, OpenTimeout: cfg.OpenTimeout, Ready: cfg.Ready, Table: &o.table,
	}, to)
	if err != nil {
		return err
	}
	o.unbind = context.AfterFunc(ctx, func() { o.core.Abort(context.Cause(ctx)) })
	return nil
}

func (o *Output) resolve(to []Endpoint) ([]fault.Endpoint, error) {
	if len(to) == 0 {
		return nil, invalid("an output needs at least one consumer")
	}
	resolved := make([]fault.Endpoint, len(to))
	for i, e := range to {
		r := o.node.resolve(e)
		switch {
		case (i == 0 || r.Node != resolved[i-1].Node) && !wire.ValidName(r.Node):
			return nil, badName("node", r.Node)
		case r.Subtask < 0 || r.Subtask > wire.MaxIndex:
			return nil, invalid("consumer %d is out of range", r.Subtask)
		}
		resolved[i] = r
	}
	order := func(a, b fault.Endpoint) int {
		return cmp.Or(cmp.Compare(a.Subtask, b.Subtask), cmp.Compare(a.Node, b.Node))
	}
	sorted := resolved
	if !slices.IsSortedFunc(sorted, order) {
		sorted = slices.SortedFunc(slices.Values(resolved), order)
	}
	for i := 1; i < len(sorted); i++ {
		if sorted[i] == sorted[i-1] {
			return nil, invalid("consumer %s is listed twice", sorted[i])
		}
	}
	return resolved, nil
}

// Node returns the node that the output is on.
func (o *Output) Node() *Node { return o.node }

// Subtask returns the producer's index.
func (o *Output) Subtask() int { return o.id.Subtask }

// Consumers returns the consumer of each channel. Any goroutine may call it.
func (o *Output) Consumers() []Endpoint {
	return convert(o.core.Consumers(), func(e fault.Endpoint) Endpoint { return Endpoint(e) })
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
		err = o.core.SetConsumers(resolved, o.supply.Open)
	}
	return o.id.wrap(err)
}

// SetProducers changes the number of the exchange's producers at a barrier, whose number is above
// zero. Every present producer calls it before it emits that barrier, which cannot be dropped.
// New producers open with [OutputConfig.JoinAt], and the consumers wait for them from there on.
// Those beyond the new number finish after the barrier.
func (o *Output) SetProducers(barrier int64, producers int) error {
	if barrier <= 0 || producers <= 0 || producers > wire.MaxIndex {
		return o.id.wrap(invalid("there cannot be %d producers from barrier %d on", producers, barrier))
	}
	return o.id.wrap(o.core.SetProducers(barrier, producers))
}

// End ends one channel's stream ahead of the others, behind what has been written to it. It
// does not wait: Finish and Sync do. Records and events for [All] then leave the channel out.
func (o *Output) End(channel int) error {
	if err := o.reserved.none(); err != nil {
		return o.id.wrap(err)
	}
	return o.id.wrap(o.core.End(channel))
}

// Wanted reports whether a channel's consumer still wants records, or for [Any] and [All]
// whether any does. One that has called [Input.Enough] does not, and what is written for it is
// dropped. A change signals [OutputConfig.Ready]. Any goroutine may call it.
func (o *Output) Wanted(channel int) bool { return o.core.Wanted(channel) }

// SetDeadline makes writes and Emit give up waiting at the given time, with [ErrDeadline]. They
// have then done nothing, and the output carries on. The zero time means never.
func (o *Output) SetDeadline(t time.Time) { o.deadline = t }

// Declare says how the producer routes, in up to 1,024 bytes of text, before its
// first record. A consumer whose producers declare different things fails with
// [ErrMismatch], naming both. So does one that has records from a producer which
// declares nothing, beside one that does. A later call applies to consumers added after it.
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
	o.reserved = space{}
	o.core.Close()
	return nil
}

func orAborted(reason error) error {
	if reason == nil {
		return ErrAborted
	}
	return reason
}
