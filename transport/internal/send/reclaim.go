package send

import (
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A rerouting output still has the records that a consumer has not confirmed. When that says that it is
// behind, and another is not, the output asks it to drop those that it has not begun, and binds them
// again. Until the answer comes the channel sends nothing, so the records are its last ones, and no
// event is passed on, so they cross none.

// reclaims is the part of an Output that counts its channels by these flags.
type reclaims struct{ late, reclaiming int }

// setFlag changes one of them.
func (ch *channel) setFlag(f flags, set bool, count *int) {
	switch was := ch.flags&f != 0; {
	case set && !was:
		ch.flags |= f
		*count++
	case was && !set:
		ch.flags &^= f
		*count--
	}
}

func (ch *channel) setLate(is bool) { ch.setFlag(late, is, &ch.trunk.out.late) }

func (ch *channel) setReclaiming(is bool) {
	ch.impede()
	ch.setFlag(reclaiming, is, &ch.trunk.out.reclaiming)
}

// reclaim has the channels attended to whose records another consumer would reach sooner.
func (o *unbound) reclaim(w *work.List) {
	for _, ch := range o.channels {
		if ch.worthReclaiming() {
			ch.Attend(w)
		}
	}
}

func (ch *channel) worthReclaiming() bool {
	if ch.flags&(late|reclaiming) != late || ch.ending != notEnding || ch.keeper().Movable() == 0 || ch.side.queue.Records > 0 {
		return false
	}
	return slices.ContainsFunc(ch.trunk.out.channels, func(other *channel) bool {
		return other.flags&late == 0 && other.maySend() && other.ending == notEnding
	})
}

func (ch *channel) reclaim(b *batch) {
	ch.setReclaiming(true)
	b.control(ch.trunk.port, b.alone(ch), wire.Reclaim(uint64(ch.keeper().Movable())))
}

// takeBack takes the answer, which is that the consumer has dropped so many records.
func (ch *channel) takeBack(b *batch, records uint64) error {
	o, k := ch.trunk.out, ch.keeper()
	if ch.flags&reclaiming == 0 || records > uint64(k.Movable()) {
		return fault.Errorf(fault.ErrProtocol, "it hands back %d records on channel %d, which were not asked for", records, ch.trunk.port.id)
	}
	ch.setReclaiming(false)
	if q := &ch.side.queue; records > 0 && q.Len() > 0 && q.Front().Kind == queue.Piece {
		q.Take().Page.Release() // the rest of the last of them
		ch.account.fragmenting(b, waiter{ch.trunk.port, ch.slot}, false)
	}
	k.TakeBack(int(records), &o.anyLane.into.Queue)
	o.unconfirmed -= records
	ch.past().sent = ch.sent().Minus(credit.Amount{Records: records})
	*ch.tally() = tally{}
	return nil
}
