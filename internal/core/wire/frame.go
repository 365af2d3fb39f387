// Package wire encodes and decodes the handshake and the frames of the protocol
// that docs/protocol.md describes. It checks that each is well formed, and
// leaves whether it makes sense on its connection to package link.
package wire

import (
	"errors"
	"hash/crc32"
)

// Version is the protocol version.
const Version = 1

// Limits that every peer enforces.
const (
	MaxName   = 255       // bytes in the name of a node or an exchange
	MaxText   = 1024      // bytes in a reason or a declaration
	MaxEvent  = 128 << 10 // bytes of data in an event
	MaxBuffer = 1 << 20   // bytes in a buffer, and so in a data frame
	MaxIndex  = 1<<31 - 1 // the highest subtask
)

const (
	// EventWindow is the cost of events that may be on their way on one channel.
	// A costlier event may be sent when no other is.
	EventWindow = 4096

	minCost      = 64
	headerSize   = 20
	checksumSize = 8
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

	kindLimit
)

// FromProducer reports whether frames of this kind name a channel that their
// sender opened.
func (k Kind) FromProducer() bool { return k >= KindOpen && k <= KindCancel }

// Flags qualify a frame. Their meaning depends on its kind.
type Flags uint8

// The flags.
const (
	FlagAckNow Flags = 1 // Ack: answer at once

	FlagFragment Flags = 1 // Data: part of one record, without a length
	FlagRerouted Flags = 2 // Data: another consumer may have seen these records

	FlagGated Flags = 1 // Event: the consumer stops after this barrier
	// FlagOvertakes is set aside for events that pass queued records. Version 1
	// peers never send it and refuse it.
	FlagOvertakes Flags = 2
)

// shapes gives the body of each kind: so many varints, then bytes up to a limit.
var shapes = [kindLimit]struct {
	args, maxPayload int
	flags            Flags
}{
	KindAck:     {args: 4, flags: FlagAckNow},
	KindOpen:    {args: 2, maxPayload: MaxName},
	KindDeclare: {maxPayload: MaxText},
	KindData:    {maxPayload: MaxBuffer, flags: FlagFragment | FlagRerouted},
	KindEvent:   {args: 2, maxPayload: MaxEvent, flags: FlagGated},
	KindBacklog: {args: 2},
	KindEnd:     {args: 1},
	KindCancel:  {args: 1, maxPayload: MaxText},
	KindCredit:  {args: 8},
	KindRecall:  {args: 1},
	KindRefuse:  {args: 1, maxPayload: MaxText},
}

// A Frame is one message after the handshake.
type Frame struct {
	Kind    Kind
	Flags   Flags
	Codec   uint8  // Data: how Payload is compressed
	Channel uint32 // chosen by the producer's node, counting up from 1
	Size    uint32 // Data: the payload's length before compression
	Count   uint32 // Data: the records, or for a fragment the length of its record
	Args    [maxArgs]uint64
	Payload []byte
}

// DataCost returns the credit in bytes that a data frame of the given size
// spends. The floor keeps tiny frames from costing more to queue than they pay.
func DataCost(size int) uint64 { return uint64(max(size, minCost)) }

// EventCost returns how much of the event window an event with so many bytes of
// data takes.
func EventCost(size int) uint64 { return uint64(size + minCost) }
