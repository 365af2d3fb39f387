// Package wire encodes and decodes the handshake and the frames of the protocol
// that docs/protocol.md describes. It checks that each is well formed, and leaves
// whether it makes sense on its link to packages stream and dispatch.
package wire

import (
	"errors"
	"hash/crc32"
)

// A Version of the protocol is agreed for each link. Zero means not yet.
type Version uint16

// The versions.
const (
	V1 Version = 1 + iota // every channel has a number and credit of its own
	V2                    // channels travel in trunks, and share accounts
)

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
	MaxMarks  = 32 << 10  // bytes in a frame of marks
)

const (
	// EventWindow is the cost of events that may be on their way on one channel.
	// A costlier event may be sent when no other is.
	EventWindow = 4096
	// AllSlots in place of a slot names every channel of a trunk, or those of the Only
	// frame before.
	AllSlots = 0xFFFF

	minCost      = 64
	checksumSize = 8
	maxHeader    = 24 + checksumSize
	maxArgs      = 8
)

var (
	// ErrChecksum means that bytes were damaged on their way.
	ErrChecksum = errors.New("checksum mismatch")
	// ErrMalformed means that the bytes are not this protocol.
	ErrMalformed = errors.New("malformed frame")

	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Kind says what a frame is.
type Kind uint8

// The kinds of frame. All but KindAck and KindGoodbye are numbered in the order
// sent, and sent again after a break unless acknowledged.
const (
	KindAck Kind = iota + 1
	KindGoodbye
	KindSkip // stands in for a frame of a cancelled channel

	// From producer to consumer.
	KindOpen
	KindDeclare
	KindData
	KindEvent
	KindBacklog
	KindReturn
	KindEnd
	KindCancel

	// From consumer to producer.
	KindCredit
	KindRecall
	KindLeave
	KindDone
	KindRefuse

	// Added by version 2, from producer to consumer.
	KindBundle
	KindOnly
	KindWatch

	// Added by version 2, from consumer to producer.
	KindMarks
	KindSettle

	// Added by version 2, from either.
	KindAbort
	KindNote

	// KindLimit is one past the last kind.
	KindLimit
)

// FromConsumer reports whether frames of this kind answer a producer.
func (k Kind) FromConsumer() bool {
	return k >= KindCredit && k <= KindRefuse || k == KindMarks || k == KindSettle
}

// HasRecords reports whether frames of this kind spend credit.
func (k Kind) HasRecords() bool { return k == KindData || k == KindBundle }

// Flags qualify a frame. Their meaning depends on its kind.
type Flags uint8

// The flags.
const (
	FlagAckNow Flags = 1 // Ack: answer at once

	FlagFragment Flags = 1 // Data: part of one record, without a length
	FlagRerouted Flags = 2 // Data: another consumer may have seen these records

	FlagMore Flags = 1 // Bundle: its producer is busy, so another follows shortly

	FlagGated Flags = 1 // Event: the consumer stops after this barrier
	// FlagOvertakes is set aside for events that pass queued records. No version sends
	// it, and all refuse it.
	FlagOvertakes Flags = 2

	FlagUnbound Flags = 1 // End: the producer routes by load

	FlagUnaccepted Flags = 1 // Cancel: the producer never heard that the channel was accepted
)

// A shape is the body of a kind: so many varints, then bytes up to a limit.
type shape struct {
	known            bool
	args, maxPayload int
	flags            Flags
}

var shapes = [...][KindLimit]shape{
	V1: {
		KindAck:     {true, 4, 0, FlagAckNow},
		KindGoodbye: {true, 0, 0, 0},
		KindSkip:    {true, 0, 0, 0},
		KindOpen:    {true, 2, MaxName, 0},
		KindDeclare: {true, 0, MaxText, 0},
		KindData:    {true, 0, MaxBuffer, FlagFragment | FlagRerouted},
		KindEvent:   {true, 2, MaxEvent, FlagGated},
		KindBacklog: {true, 2, 0, 0},
		KindReturn:  {true, 0, 0, 0},
		KindEnd:     {true, 1, 0, 0},
		KindCancel:  {true, 1, MaxText, 0},
		KindCredit:  {true, 8, 0, 0},
		KindRecall:  {true, 1, 0, 0},
		KindLeave:   {true, 0, 0, 0},
		KindDone:    {true, 0, 0, 0},
		KindRefuse:  {true, 1, MaxText, 0},
	},
	V2: {
		KindAck:     {true, 4, 0, FlagAckNow},
		KindGoodbye: {true, 0, 0, 0},
		KindSkip:    {true, 0, 0, 0},
		KindOpen:    {true, 3, MaxName + 5*MaxSlots, 0},
		KindDeclare: {true, 0, MaxText, 0},
		KindData:    {true, 0, MaxBuffer, FlagFragment | FlagRerouted},
		KindEvent:   {true, 2, MaxEvent, FlagGated},
		KindBacklog: {true, 2, 0, 0},
		KindReturn:  {true, 0, 0, 0},
		KindEnd:     {true, 0, 10 * MaxSlots, FlagUnbound},
		KindCancel:  {true, 3, MaxCause + MaxText, FlagUnaccepted},
		KindCredit:  {true, 5, 0, 0},
		KindRecall:  {true, 1, 0, 0},
		KindRefuse:  {true, 3, MaxCause + MaxText, 0},
		KindBundle:  {true, 0, MaxBuffer, FlagMore},
		KindOnly:    {true, 0, MaxSlots / 8, 0},
		KindWatch:   {true, 0, 0, 0},
		KindMarks:   {true, 0, MaxMarks, 0},
		KindSettle:  {true, 0, 0, 0},
		KindAbort:   {true, 5, MaxName + MaxCause + MaxText, 0},
		KindNote:    {true, 0, MaxNote, 0},
	},
}

// A Frame is one message after the handshake.
type Frame struct {
	Kind  Kind
	Flags Flags
	Codec uint8  // records: how Payload is compressed
	Slot  uint16 // which of a trunk's channels; always zero in version 1
	// ID names a trunk or an account, by the kind. In version 1 each channel is both.
	ID      uint32
	Size    uint32 // records: the payload's length before compression
	Count   uint32 // records: how many, or for a fragment the length of its record
	Args    [maxArgs]uint64
	Payload []byte
}

// Weight returns about how many bytes the frame takes on the wire.
func (f *Frame) Weight() int { return 24 + 4*shapes[V2][f.Kind].args + len(f.Payload) }

// DataCost returns the credit in bytes that a Data frame of the given size spends.
// The floor keeps tiny frames from costing more to queue than they pay.
func DataCost(size int) uint64 { return uint64(max(size, minCost)) }

// EventCost returns how much of the event window an event with so many bytes of
// data takes.
func EventCost(size int) uint32 { return uint32(size + minCost) }

// A Format is what the two hellos of a connection have agreed on.
type Format struct {
	Version   Version
	Checksums bool
}

// fields returns the size of a header without its checksums.
func (f Format) fields() int { return 16 + 4*int(f.Version) }

func (f Format) header() int {
	if f.Checksums {
		return f.fields() + checksumSize
	}
	return f.fields()
}
