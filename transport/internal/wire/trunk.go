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
	Producers int   // that the exchange has, or zero
	JoinAt    int64 // the barrier after which the producer counts, or zero
	Added     bool
	Consumers []int32 // by slot
}

// Frame returns the message as a frame.
func (m Open) Frame(id uint32) Frame {
	f := Frame{Kind: KindOpen, ID: id, Args: [maxArgs]uint64{uint64(m.Producer), m.Attempt, uint64(len(m.Exchange)), uint64(m.Producers), uint64(m.JoinAt)}}
	if m.Added {
		f.Flags = FlagAdded
	}
	f.Payload = append(make([]byte, 0, len(m.Exchange)+2*len(m.Consumers)), m.Exchange...)
	for _, c := range m.Consumers {
		f.Payload = binary.AppendUvarint(f.Payload, uint64(int64(c)+1))
	}
	return f
}

// Open reads a frame of KindOpen.
func (f *Frame) Open() (Open, error) {
	split := min(f.Args[2], uint64(len(f.Payload)))
	rest := fields(f.Payload[split:])
	m := Open{Exchange: string(f.Payload[:split]), Attempt: f.Args[1], Producer: int(f.Args[0]), Producers: int(f.Args[3])}
	m.JoinAt, m.Added = int64(f.Args[4]), f.Flags&FlagAdded != 0
	m.Consumers = make([]int32, 0, min(rest.count(), MaxSlots))
	ok := f.Args[0] <= MaxIndex && f.Args[3] <= MaxIndex+1 && len(rest) > 0 && ValidName(m.Exchange)
	for ok && len(rest) > 0 {
		c := rest.next(&ok)
		m.Consumers = append(m.Consumers, int32(c-1))
		ok = ok && c <= MaxIndex+1 && len(m.Consumers) <= MaxSlots
	}
	if !ok {
		return m, fmt.Errorf("%w: it opens channel %d with a bad name or subtask", ErrMalformed, f.ID)
	}
	return m, nil
}

// fields is a run of varints.
type fields []byte

func (f fields) count() (n int) {
	for _, b := range f {
		n += int(^b >> 7)
	}
	return n
}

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
func End(records ...uint64) Frame {
	f := Frame{Kind: KindEnd}
	for _, n := range records {
		f.Payload = binary.AppendUvarint(f.Payload, n)
	}
	return f
}

// Records reads a frame of KindEnd, and appends its counts.
func (f *Frame) Records(to []uint64) (_ []uint64, ok bool) {
	ok = true
	for rest := fields(f.Payload); len(rest) > 0; {
		to = append(to, rest.next(&ok))
	}
	return to, ok
}
