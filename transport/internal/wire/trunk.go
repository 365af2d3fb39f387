package wire

import (
	"encoding/binary"
	"fmt"
)

// NoConsumer is the consumer of a slot that is not in use.
const NoConsumer = -1

// Open starts a trunk: the channels from one producer to consumers on one node.
type Open struct {
	Exchange  string
	Attempt   uint64
	Producer  int
	Consumers []int32 // by slot; exactly one in version 1
}

// Frame returns the message as a frame.
func (m Open) Frame(v Version, id uint32) Frame {
	f := Frame{Kind: KindOpen, ID: id, Payload: append(make([]byte, 0, len(m.Exchange)+2*len(m.Consumers)), m.Exchange...)}
	if v == V1 {
		f.Args = [maxArgs]uint64{uint64(m.Producer), uint64(m.Consumers[0])}
		return f
	}
	f.Args = [maxArgs]uint64{uint64(m.Producer), m.Attempt, uint64(len(m.Exchange))}
	for _, c := range m.Consumers {
		f.Payload = binary.AppendUvarint(f.Payload, uint64(int64(c)+1))
	}
	return f
}

// Open reads a frame of KindOpen.
func (f *Frame) Open(v Version) (Open, error) {
	m, ok := Open{Producer: int(f.Args[0])}, f.Args[0] <= MaxIndex
	if v == V1 {
		m.Exchange, m.Consumers, ok = string(f.Payload), []int32{int32(f.Args[1])}, ok && f.Args[1] <= MaxIndex
	} else if ok = ok && f.Args[2] < uint64(len(f.Payload)); ok {
		rest := fields(f.Payload[f.Args[2]:])
		m.Exchange, m.Attempt, m.Consumers = string(f.Payload[:f.Args[2]]), f.Args[1], make([]int32, 0, min(len(rest), MaxSlots))
		for ok && len(rest) > 0 {
			c := rest.next(&ok)
			m.Consumers, ok = append(m.Consumers, int32(c-1)), ok && c <= MaxIndex+1 && len(m.Consumers) < MaxSlots
		}
	}
	if !ok || !ValidName(m.Exchange) {
		return m, fmt.Errorf("%w: it opens channel %d with a bad name or subtask", ErrMalformed, f.ID)
	}
	return m, nil
}

// fields is a run of varints.
type fields []byte

// next takes one, and clears ok if there is none.
func (f *fields) next(ok *bool) uint64 {
	v, n := binary.Uvarint(*f)
	if n <= 0 {
		*ok, n = false, len(*f)
	}
	*f = (*f)[n:]
	return v
}

// Only returns the frame that narrows the next frame of a trunk to some of its slots.
// They must be in rising order.
func Only(id uint32, slots []uint16) Frame {
	set := make([]byte, slots[len(slots)-1]/8+1)
	for _, slot := range slots {
		set[slot/8] |= 1 << (slot % 8)
	}
	return Frame{Kind: KindOnly, ID: id, Payload: set}
}

// Slots reads a frame of KindOnly, and appends its slots.
func (f *Frame) Slots(to []uint16) []uint16 {
	for slot := range 8 * len(f.Payload) {
		if f.Payload[slot/8]>>(slot%8)&1 != 0 {
			to = append(to, uint16(slot))
		}
	}
	return to
}

// End returns the frame that ends channels after so many records each.
func End(v Version, id uint32, records ...uint64) Frame {
	f := Frame{Kind: KindEnd, ID: id}
	if v == V1 {
		f.Args[0] = records[0]
		return f
	}
	for _, n := range records {
		f.Payload = binary.AppendUvarint(f.Payload, n)
	}
	return f
}

// Records reads a frame of KindEnd, and appends its counts.
func (f *Frame) Records(v Version, to []uint64) (_ []uint64, ok bool) {
	if ok = true; v == V1 {
		return append(to, f.Args[0]), true
	}
	for rest := fields(f.Payload); len(rest) > 0; {
		to = append(to, rest.next(&ok))
	}
	return to, ok
}

// MarkFlags say what has become of a channel at its consumer.
type MarkFlags uint8

// The flags of a mark. One with none of them says only that the channel may send.
const (
	MarkAccept  MarkFlags = 1 << iota // it joins an account
	MarkHold                          // it must send no records until a mark without this
	MarkLeave                         // it is to get no more unbound records
	MarkDone                          // it has ended, and all of it is confirmed
	MarkRefused                       // it is given up, for the reason in the last Refuse frame
	markLimit
)

// A Mark is a consumer's word on one channel. A later one replaces an earlier one.
type Mark struct {
	Trunk, Account    uint32 // Account only with MarkAccept
	Slot              uint16 // AllSlots only with MarkRefused
	Flags             MarkFlags
	Confirmed, Events uint64 // records, and the cost of the events released
}

// MaxMark is the most that one mark takes in a frame of KindMarks.
const MaxMark = 6 * binary.MaxVarintLen64

// Append appends the encoded mark to a payload.
func (m *Mark) Append(b []byte) []byte {
	for _, v := range [...]uint64{uint64(m.Trunk), uint64(m.Slot), uint64(m.Flags), m.Confirmed, m.Events} {
		b = binary.AppendUvarint(b, v)
	}
	if m.Flags&MarkAccept != 0 {
		b = binary.AppendUvarint(b, uint64(m.Account))
	}
	return b
}

// Read takes the mark from the start of a payload, and returns the rest.
func (m *Mark) Read(payload []byte) ([]byte, error) {
	rest, ok := fields(payload), true
	trunk, slot, flags, account := rest.next(&ok), rest.next(&ok), rest.next(&ok), uint64(0)
	confirmed, events := rest.next(&ok), rest.next(&ok)
	if MarkFlags(flags)&MarkAccept != 0 {
		account = rest.next(&ok)
	}
	if !ok || (trunk|account)>>32 != 0 || slot > AllSlots || flags >= uint64(markLimit) {
		return nil, fmt.Errorf("%w: a mark", ErrMalformed)
	}
	*m = Mark{uint32(trunk), uint32(account), uint16(slot), MarkFlags(flags), confirmed, events}
	return rest, nil
}

// HeadStart is how many records an account of version 2 admits, counted from its opening,
// whatever its limit on records says. That limit starts at one, until the consumer's speed is
// known, which matters for records that could go to another consumer. So only bound records use
// the head start, and a short exchange needs no more round trips than an empty one.
const HeadStart = 64
