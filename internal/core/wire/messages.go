package wire

import "strings"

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

// Open starts a channel.
type Open struct {
	Producer, Consumer uint64
	Exchange           string
}

// Frame returns the message as a frame.
func (m Open) Frame(channel uint32) Frame {
	return Frame{Kind: KindOpen, Channel: channel, Args: [maxArgs]uint64{m.Producer, m.Consumer}, Payload: []byte(m.Exchange)}
}

// Open reads a frame of KindOpen.
func (f *Frame) Open() Open { return Open{f.Args[0], f.Args[1], string(f.Payload)} }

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
)

// Event travels in order with a channel's records.
type Event struct {
	Type  EventType
	Value int64
	Gated bool
	Data  []byte
}

// Frame returns the message as a frame.
func (m Event) Frame(channel uint32) Frame {
	f := Frame{Kind: KindEvent, Channel: channel, Args: [maxArgs]uint64{uint64(m.Type), uint64(m.Value)}, Payload: m.Data}
	if m.Gated {
		f.Flags = FlagGated
	}
	return f
}

// Event reads a frame of KindEvent. Its Data is the frame's payload.
func (f *Frame) Event() Event {
	return Event{EventType(f.Args[0]), int64(f.Args[1]), f.Flags&FlagGated != 0, f.Payload}
}

// Backlog asks for credit. Both figures count bytes from what has been sent.
type Backlog struct {
	Need uint64 // for the next frame
	Want uint64 // for all that is waiting
}

// Frame returns the message as a frame.
func (m Backlog) Frame(channel uint32) Frame {
	return Frame{Kind: KindBacklog, Channel: channel, Args: [maxArgs]uint64{m.Need, m.Want}}
}

// Backlog reads a frame of KindBacklog.
func (f *Frame) Backlog() Backlog { return Backlog{f.Args[0], f.Args[1]} }

// End returns the frame that ends a channel after so many records.
func End(channel uint32, records uint64) Frame {
	return Frame{Kind: KindEnd, Channel: channel, Args: [maxArgs]uint64{records}}
}

// Records reads a frame of KindEnd.
func (f *Frame) Records() uint64 { return f.Args[0] }

// Credit carries all of a consumer's marks, so a later one replaces an earlier
// one. The first accepts the channel.
type Credit struct {
	Epoch                    uint64
	ByteLimit, RecordLimit   uint64 // the producer may send up to here
	ByteWindow, RecordWindow uint64 // the credit that it has when nothing is queued
	Released, Confirmed      uint64 // records
	Events                   uint64 // the cost of the events released
}

// Frame returns the message as a frame.
func (m Credit) Frame(channel uint32) Frame {
	return Frame{Kind: KindCredit, Channel: channel, Args: [maxArgs]uint64{
		m.Epoch, m.ByteLimit, m.RecordLimit, m.ByteWindow, m.RecordWindow, m.Released, m.Confirmed, m.Events,
	}}
}

// Credit reads a frame of KindCredit.
func (f *Frame) Credit() Credit {
	a := &f.Args
	return Credit{a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]}
}

// Recall returns a frame that asks the producer to end the given epoch.
func Recall(channel uint32, epoch uint64) Frame {
	return Frame{Kind: KindRecall, Channel: channel, Args: [maxArgs]uint64{epoch}}
}

// Epoch reads a frame of KindRecall.
func (f *Frame) Epoch() uint64 { return f.Args[0] }

// Code says why a channel was given up. Unknown codes mean CodeAborted.
type Code uint64

// The codes.
const (
	CodeAborted Code = iota
	CodeMismatch
	CodeTooLarge
	CodeLimit
)

// Abort gives a channel up.
type Abort struct {
	Code   Code
	Reason string
}

// Frame returns the message as a frame of KindCancel or KindRefuse.
func (m Abort) Frame(kind Kind, channel uint32) Frame {
	return Frame{Kind: kind, Channel: channel, Args: [maxArgs]uint64{uint64(m.Code)}, Payload: []byte(clip(m.Reason))}
}

// Abort reads a frame of KindCancel or KindRefuse.
func (f *Frame) Abort() Abort { return Abort{Code(f.Args[0]), Printable(string(f.Payload))} }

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
