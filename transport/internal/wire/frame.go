// Package wire encodes and decodes the handshake and the frames of the protocol
// that README.md describes. It checks that each is well formed, and leaves
// whether it makes sense on its link to packages stream, send and recv.
package wire

import (
	"errors"
	"fmt"

	"github.com/zeebo/xxh3"
)

// Version is the one version of the protocol that a node speaks.
const Version = 3

// Limits that every peer enforces.
const (
	MaxName   = 255       // bytes in the name of a node or an exchange
	MaxText   = 1024      // bytes in a reason or a declaration
	MaxCause  = 4096      // bytes that an engine adds to a reason
	MaxEvent  = 128 << 10 // bytes of data in an event
	MaxBuffer = 1 << 20   // bytes in a buffer, and so in a data frame
	MaxIndex  = 1<<31 - 1 // the highest subtask
	MaxNote   = 16 << 10  // bytes in a note
	MaxSlots  = 4096      // channels in a trunk
	MaxReport = 32 << 10  // bytes in a frame of marks or of grants
)

const (
	// EventWindow is the cost of events that may be on their way on one channel.
	EventWindow = 4096
	// MaxEventCost is the same with a barrier that overtakes, which needs no room in the window.
	MaxEventCost = 2 * EventWindow
	// AllSlots in place of a slot names every channel of a trunk, or those of the Only
	// frame before.
	AllSlots = 0xFFFF
	// HeaderSize is the size of a frame without its body.
	HeaderSize = 32

	// minCost keeps tiny frames and events from costing more to queue than they pay.
	minCost = 64
	maxArgs = 5
)

var (
	// ErrChecksum means that bytes were damaged on their way.
	ErrChecksum = errors.New("checksum mismatch")
	// ErrMalformed means that the bytes are not this protocol.
	ErrMalformed = errors.New("malformed frame")
)

// Kind says what a frame is.
type Kind uint8

// The kinds of frame. All but KindAck and KindGoodbye are numbered in the order
// sent, and sent again after a break unless acknowledged.
const (
	KindAck Kind = iota + 1
	KindGoodbye

	// From producer to consumer.
	KindOpen
	KindDeclare
	KindData
	KindBundle
	KindEvent
	KindOnly
	KindWatch
	KindBacklog
	KindReturn
	KindEnd
	KindCancel
	KindBorrow
	KindReclaim

	// From consumer to producer.
	KindMarks
	KindGrants
	KindRefuse

	// From either.
	KindAbort
	KindNote

	// KindLimit is one past the last kind.
	KindLimit
)

// FromConsumer reports whether frames of this kind answer a producer.
func (k Kind) FromConsumer() bool { return k >= KindMarks && k <= KindRefuse }

// HasRecords reports whether frames of this kind spend credit.
func (k Kind) HasRecords() bool { return k == KindData || k == KindBundle }

// Flags qualify a frame. Their meaning depends on its kind.
type Flags uint8

// The flags.
const (
	FlagAckNow Flags = 1 // Ack: answer at once

	FlagAdded Flags = 1 // Open: the output did not begin with these channels

	FlagFragment Flags = 1 // Data: part of one record, without a length
	FlagRerouted Flags = 2 // Data: another consumer may have seen these records
	FlagKept     Flags = 8 // Data: the producer could take these records back

	FlagMore Flags = 1 // Bundle: its producer is busy, so another follows shortly

	FlagGated     Flags = 1 // Event: the consumer stops after this barrier
	FlagOvertakes Flags = 2 // Event: this barrier may overtake

	FlagLent Flags = 4 // Data and Event: it spends the channel's loan

	FlagUnbound Flags = 1 // End: the producer routes by load
)

// A shape is the body of a kind: so many varints, then bytes up to a limit.
type shape struct {
	name             string
	args, maxPayload int
	flags            Flags
}

var shapes = [KindLimit]shape{
	KindAck:     {"ack", 4, 0, FlagAckNow},
	KindGoodbye: {"goodbye", 0, 0, 0},
	KindOpen:    {"open", 5, MaxName + 5*MaxSlots, FlagAdded},
	KindDeclare: {"declare", 0, MaxText, 0},
	KindData:    {"data", 0, MaxBuffer, FlagFragment | FlagRerouted | FlagLent | FlagKept},
	KindBundle:  {"bundle", 0, MaxBuffer, FlagMore},
	KindEvent:   {"event", 5, MaxEvent, FlagGated | FlagOvertakes | FlagLent},
	KindOnly:    {"only", 0, MaxSlots / 8, 0},
	KindWatch:   {"watch", 0, 0, 0},
	KindBacklog: {"backlog", 2, 0, 0},
	KindReturn:  {"return", 0, 0, 0},
	KindEnd:     {"end", 0, 10 * MaxSlots, FlagUnbound},
	KindCancel:  {"cancel", 3, MaxCause + MaxText, 0},
	KindBorrow:  {"borrow", 1, 0, 0},
	KindReclaim: {"reclaim", 1, 0, 0},
	KindMarks:   {"marks", 0, MaxReport, 0},
	KindGrants:  {"grants", 0, MaxReport, 0},
	KindRefuse:  {"refuse", 3, MaxCause + MaxText, 0},
	KindAbort:   {"abort", 5, MaxName + MaxCause + MaxText, 0},
	KindNote:    {"note", 0, MaxNote, 0},
}

func (k Kind) known() bool { return k >= KindAck && k < KindLimit }

func (k Kind) String() string {
	if !k.known() {
		return fmt.Sprint("kind ", uint8(k))
	}
	return shapes[k].name
}

// A Frame is one message after the handshake.
type Frame struct {
	Kind    Kind
	Flags   Flags
	Codec   uint8  // records: how Payload is compressed
	Slot    uint16 // which of a trunk's channels
	ID      uint32 // a trunk or an account, by the kind
	Size    uint32 // records: the payload's length before compression
	Count   uint32 // records: how many, or for a fragment the length of its record
	Args    [maxArgs]uint64
	Payload []byte
}

// Weight returns about how many bytes the frame takes on the wire.
func (f *Frame) Weight() int { return HeaderSize + 4*shapes[f.Kind].args + len(f.Payload) }

// DataCost returns the credit in bytes that a Data frame of the given size spends.
func DataCost(size int) uint64 { return uint64(max(size, minCost)) }

// EventCost returns how much of the event window an event with so many bytes of data takes.
// One that is larger than the window takes all of it.
func EventCost(size int) uint16 { return uint16(min(size+minCost, EventWindow)) }

// LentEventCost returns how much of a loan such an event takes.
func LentEventCost(size int) uint64 { return uint64(size + minCost) }

// Offsets in a header of its two checksums. The header has one of its own, so that a damaged
// length is noticed before its body is waited for.
const (
	bodySumAt   = 24
	headerSumAt = 28
)

func checksum(b []byte) uint32 { return uint32(xxh3.Hash(b)) }
