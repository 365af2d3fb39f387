package wire

import (
	"strings"
	"time"

	"github.com/zeebo/xxh3"
)

// Ack acknowledges frames, serves as the heartbeat, and times the round trip.
// Times are nanoseconds on their sender's own clock, and zero means none.
type Ack struct {
	Received uint64 // numbered frames received in this incarnation
	Time     uint64 // when this Ack was sent
	Echo     uint64 // Time of the last Ack received, if not yet echoed
	Delay    uint64 // how long ago that Ack arrived
}

// Frame returns the message as a frame.
func (m Ack) Frame(flags Flags) Frame {
	return Frame{Kind: KindAck, Flags: flags, Args: [maxArgs]uint64{m.Received, m.Time, m.Echo, m.Delay}}
}

// Ack reads a frame of KindAck.
func (f *Frame) Ack() Ack { return Ack{f.Args[0], f.Args[1], f.Args[2], f.Args[3]} }

// EventType says what an event is.
type EventType uint64

// The types of event.
const (
	EventBarrier EventType = iota + 1
	EventTime
	EventIdle
	EventCustom
	EventWindowFull // no more records until some are confirmed
	EventDrained    // the producer has finished, but for what it may reroute
	_               // stands for a producer's end, which travels as a frame of its own
	EventDropped    // in place of a barrier
)

// Event travels in order with a channel's records.
type Event struct {
	Type  EventType
	Value int64
	Gated bool
	Data  []byte
	// Producers, unless it is zero, is how many the exchange has after this barrier. Route is then the
	// [Fingerprint] of what they declare.
	Producers int
	Route     uint64

	Overtakes bool
	// Due is when it may. In a frame that counts from now, and in a queue it is on the node's clock.
	Due time.Duration
}

// MaxDue is the longest that a barrier can be told to wait before it overtakes.
const MaxDue = time.Duration(1 << 61)

// Known reports whether the type is one that travels.
func (t EventType) Known() bool { return t >= EventBarrier && t <= EventDrained || t == EventDropped }

// Numbered reports whether Value is a barrier's number.
func (m Event) Numbered() bool { return m.Type == EventBarrier || m.Type == EventDropped }

// Firm reports whether something changes at the barrier, so that it must be aligned in its place.
func (m Event) Firm() bool { return m.Gated || m.Producers != 0 }

// Fingerprint stands for a declaration.
func Fingerprint(declared string) uint64 { return xxh3.HashString(Printable(declared)) }

// Frame returns the message as a frame.
func (m Event) Frame() Frame {
	f := Frame{Kind: KindEvent, Args: [maxArgs]uint64{uint64(m.Type), uint64(m.Value), uint64(m.Due), uint64(m.Producers), m.Route}, Payload: m.Data}
	if m.Gated {
		f.Flags = FlagGated
	}
	if m.Overtakes {
		f.Flags |= FlagOvertakes
	}
	return f
}

// Event reads a frame of KindEvent. Its Data is the frame's payload.
func (f *Frame) Event() Event {
	return Event{
		Type: EventType(f.Args[0]), Value: int64(f.Args[1]), Gated: f.Flags&FlagGated != 0, Data: f.Payload,
		Overtakes: f.Flags&FlagOvertakes != 0, Due: time.Duration(min(f.Args[2], uint64(MaxDue))),
		Producers: int(min(f.Args[3], MaxIndex)), Route: f.Args[4],
	}
}

// NoLoan is the size from which no loan is granted. A producer asks for that to say that its barrier
// has to wait its turn.
const NoLoan = 1 << 40

// Borrow returns the frame that asks for a loan of so many bytes, for what lies before a barrier.
func Borrow(bytes uint64) Frame { return Frame{Kind: KindBorrow, Args: [maxArgs]uint64{bytes}} }

// Reclaim returns the frame that asks a consumer to drop up to so many of a channel's last records.
func Reclaim(records uint64) Frame { return Frame{Kind: KindReclaim, Args: [maxArgs]uint64{records}} }

// Backlog asks for credit. Both figures count bytes from what has been sent.
type Backlog struct {
	Need uint64 // for the next frame
	Want uint64 // for all that is waiting
}

// Frame returns the message as a frame.
func (m Backlog) Frame(id uint32) Frame {
	return Frame{Kind: KindBacklog, ID: id, Args: [maxArgs]uint64{m.Need, m.Want}}
}

// Backlog reads a frame of KindBacklog.
func (f *Frame) Backlog() Backlog { return Backlog{f.Args[0], f.Args[1]} }

func clip(s string) string { return s[:min(len(s), MaxText)] }

// Printable makes a peer's text safe to put in an error or a log.
func Printable(s string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, s)
}
