package wire

import (
	"encoding/binary"
	"fmt"

	"github.com/shuffled/shuffled/credit"
)

// MaxEntry is the most that one mark or one grant takes in its frame.
const MaxEntry = 7 * binary.MaxVarintLen64

// MarkFlags say what has become of a channel at its consumer.
type MarkFlags uint16

// The flags of a mark. One with none of them says only that the channel may send.
const (
	MarkAccept     MarkFlags = 1 << iota // it joins an account
	MarkHold                             // it must send no records until a mark without this
	MarkLeave                            // it is to get no more unbound records
	MarkDone                             // it has ended, and all of it is confirmed
	MarkRefused                          // it is given up, for the reason in the last Refuse frame
	MarkLend                             // it has the loan that it asked for
	MarkAligning                         // it waits for the other producers to reach a barrier
	MarkBehind                           // its consumer has far too much queued
	MarkHandedBack                       // it answers a Reclaim frame
	markLimit
)

// A Mark is a consumer's word on one channel.
type Mark struct {
	Trunk, Account uint32 // Account only with MarkAccept
	Slot           uint16 // AllSlots only with MarkRefused
	Flags          MarkFlags
	Events         uint16 // the cost of those released since the last mark
	Confirmed      uint64 // records, in all
	HandedBack     uint64 // records, only with MarkHandedBack
}

// Append appends the encoded mark to a payload of KindMarks.
func (m *Mark) Append(b []byte) []byte {
	b = appendFields(b, uint64(m.Trunk), uint64(m.Slot), uint64(m.Flags), m.Confirmed, uint64(m.Events))
	if m.Flags&MarkAccept != 0 {
		b = binary.AppendUvarint(b, uint64(m.Account))
	}
	if m.Flags&MarkHandedBack != 0 {
		b = binary.AppendUvarint(b, m.HandedBack)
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
	var handedBack uint64
	if MarkFlags(flags)&MarkHandedBack != 0 {
		handedBack = rest.next(&ok)
	}
	if !ok || (trunk|account)>>32 != 0 || slot > AllSlots || flags >= uint64(markLimit) || events > MaxEventCost {
		return nil, fmt.Errorf("%w: a mark", ErrMalformed)
	}
	*m = Mark{uint32(trunk), uint32(account), uint16(slot), MarkFlags(flags), uint16(events), confirmed, handedBack}
	return rest, nil
}

// GrantFlags say what else a consumer wants of an account.
type GrantFlags uint8

// The flags of a grant.
const (
	GrantRecall GrantFlags = 1 << iota // the producers are to end the grant's epoch
	GrantSettle                        // its channels are all over, and it is closed
	grantLimit
)

// A Grant carries all the credit that an account has been given, so a later one replaces an
// earlier one.
type Grant struct {
	Account uint32
	Flags   GrantFlags
	Epoch   uint64
	Limit   credit.Amount // the producers may send up to here
	Window  credit.Amount // the credit that it has when nothing is queued
}

// Append appends the encoded grant to a payload of KindGrants.
func (g *Grant) Append(b []byte) []byte {
	return appendFields(b, uint64(g.Account), uint64(g.Flags), g.Epoch, g.Limit.Bytes, g.Limit.Records, g.Window.Bytes, g.Window.Records)
}

// Read takes the grant from the start of a payload, and returns the rest.
func (g *Grant) Read(payload []byte) ([]byte, error) {
	rest, ok := fields(payload), true
	account, flags, epoch := rest.next(&ok), rest.next(&ok), rest.next(&ok)
	limit := credit.Amount{Bytes: rest.next(&ok), Records: rest.next(&ok)}
	window := credit.Amount{Bytes: rest.next(&ok), Records: rest.next(&ok)}
	if !ok || account>>32 != 0 || flags >= uint64(grantLimit) {
		return nil, fmt.Errorf("%w: a grant", ErrMalformed)
	}
	*g = Grant{uint32(account), GrantFlags(flags), epoch, limit, window}
	return rest, nil
}

func appendFields(b []byte, values ...uint64) []byte {
	for _, v := range values {
		b = binary.AppendUvarint(b, v)
	}
	return b
}

// HeadStart is how many records an account admits, counted from its opening, whatever its limit
// on records says. That limit starts at one, until the consumer's speed is known, which matters
// for records that could go to another consumer. So only bound records use the head start, and a
// short exchange needs no more round trips than an empty one.
const HeadStart = 64
