package transport

import (
	"bytes"
	"fmt"
	"math"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// NoTime stands for an event time that has not started.
const NoTime int64 = math.MinInt64

// EventKind says what an [Event] is. Later releases may add kinds, so pass over
// those that you do not know.
type EventKind uint8

// The kinds of event that producers emit.
const (
	// EventBarrier divides a stream, as for a checkpoint, and Value numbers it, rising.
	// The input stops each channel at it, and delivers it once when all have
	// reached it or finished. Producers must give one consumer the same Data. A
	// barrier that some producer skips is dropped.
	EventBarrier EventKind = iota + 1
	// EventTime says that the producer's event time has reached Value. The input
	// delivers the least of its channels' times whenever that rises. When all have
	// finished, it delivers the greatest.
	EventTime
	// EventIdle leaves a channel out of that minimum until its next record or time.
	// When all that have not finished are idle, the input delivers the greatest of all
	// their times, and then it.
	EventIdle
	// EventCustom is the engine's own, and is delivered as it was sent.
	EventCustom
)

// The kinds of event that an input reports by itself.
const (
	// EventWindowFull tells a consumer that defers confirming that a rerouting
	// producer will send no more until some records are confirmed.
	EventWindowFull EventKind = iota + 5
	// EventDrained tells it that such a producer is finishing, or is ending this channel, and
	// waits for its confirmations. More records come only if another consumer is lost or slow.
	EventDrained
	// EventProducerEnded says that one producer's stream is over, to an elastic input or
	// under [InputConfig.Ends]. Err is nil if it finished.
	EventProducerEnded
)

// EventBarrierDropped says that no barrier up to Value is still to come, since some producer
// has skipped one, or it was given up by [Input.DropBarrier]. A producer emits it in place of a
// barrier, to give that up or to pass the news on.
const EventBarrierDropped = EventProducerEnded + 1

var kindNames = map[EventKind]string{
	EventBarrier: "barrier", EventTime: "time", EventIdle: "idle", EventCustom: "custom", EventWindowFull: "window full",
	EventDrained: "drained", EventProducerEnded: "producer ended", EventBarrierDropped: "barrier dropped",
}

// String returns the kind's name, such as "barrier".
func (k EventKind) String() string {
	if name, ok := kindNames[k]; ok {
		return name
	}
	return fmt.Sprint("kind ", uint8(k))
}

// An Event travels in order with the records of its channel, and needs no credit.
type Event struct {
	Kind  EventKind
	Value int64
	// Data is up to 128 KiB for a barrier or a custom event. The consumer may keep it.
	Data []byte
	// Gated makes the input deliver nothing after this barrier until
	// [Input.Proceed] is called.
	Gated bool
	// Overtake lets a barrier pass what is unread before it, once OvertakeAfter has gone by since
	// it was emitted. It is then delivered as soon as it has arrived from every producer, and
	// [Event.Overtaken] lists what it has passed. It passes no other barrier, and cannot be gated.
	Overtake bool
	// OvertakeAfter is, on delivery, what is left of that time. So a barrier that is emitted
	// again as it came has one allowance for all stages.
	OvertakeAfter time.Duration
	// Overtook is set on delivery if the barrier did not wait its turn. It does wait if a producer
	// has not set Overtake, or if what lies before it is on disk or too much for the input's memory.
	Overtook bool
	// Err is set only on EventProducerEnded.
	Err error

	overtaken []*recv.Overtaken // by input
}

// Emit sends an event on a channel, or to [All], behind the records written so
// far. It waits only if a channel has 64 events unsent, or 256 for a barrier that may overtake.
// A barrier whose number does not rise on its channel is refused with [ErrInvalid].
func (o *Output) Emit(channel int, e Event) error {
	err := o.reserved.none()
	switch {
	case e.Kind < EventBarrier || e.Kind > EventCustom && e.Kind != EventBarrierDropped:
		err = invalid("a producer cannot emit an event of kind %d (%[1]v)", e.Kind)
	case e.Gated && e.Kind != EventBarrier, e.Err != nil, len(e.Data) > 0 && e.Kind != EventBarrier && e.Kind != EventCustom:
		err = invalid("an event of kind %d (%[1]v) has a field set that it does not carry", e.Kind)
	case e.Overtake && (e.Kind != EventBarrier || e.Gated):
		err = invalid("only a barrier that is not gated can overtake")
	case e.OvertakeAfter < 0 || e.OvertakeAfter > 0 && !e.Overtake:
		err = invalid("OvertakeAfter is %v, and must be zero or else positive and come with Overtake", e.OvertakeAfter)
	case len(e.Data) > wire.MaxEvent:
		err = fmt.Errorf("%w: an event of %d bytes is over the limit of %d", ErrTooLarge, len(e.Data), wire.MaxEvent)
	}
	if err != nil {
		return o.id.wrap(err)
	}
	event := &wire.Event{Type: wire.EventType(e.Kind), Value: e.Value, Gated: e.Gated, Data: bytes.Clone(e.Data)}
	event.Overtakes, event.Due = e.Overtake, min(e.OvertakeAfter, wire.MaxDue)
	for {
		if again, err := o.wait(o.core.Emit(channel, event)); !again {
			return o.id.wrap(err)
		}
	}
}

// newEvent returns what a producer has emitted, for a consumer to keep.
func newEvent(e *wire.Event) *Event {
	return &Event{Kind: EventKind(e.Type), Value: e.Value, Data: bytes.Clone(e.Data), Gated: e.Gated, Overtake: e.Overtakes}
}

// eventOf returns the event in a delivery, or nil.
func (in *Input) eventOf(d *recv.Delivery) *Event {
	switch e := d.Event; {
	case e != nil:
		event := newEvent(e)
		if d.Overtaken != nil {
			event.Overtook, event.overtaken = true, []*recv.Overtaken{d.Overtaken}
		} else if e.Overtakes {
			event.OvertakeAfter = in.core.Until(e.Due)
		}
		return event
	case d.Lost != nil:
		return &Event{Kind: EventProducerEnded, Err: in.id.wrap(&fault.Failure{Peer: d.From.Node, Err: d.Lost})}
	case d.Ended:
		return &Event{Kind: EventProducerEnded}
	}
	return nil
}
