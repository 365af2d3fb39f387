package send

import (
	"math"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/transport/internal/framing"
)

// A tally is all that is touched of a channel for a bundled record. A wide exchange is limited by
// cache misses, so a trunk's tallies lie together, apart from its channels.
type tally struct {
	// payer is the channel's account, or nil if the channel itself has to be asked whether it flows.
	payer          *account
	records, bytes uint32 // sent, beside those of its past
}

// tallyFull leaves room for one more frame. Every record has a byte, so the bytes fill up first.
const tallyFull = math.MaxUint32 / 2

func (ch *channel) tally() *tally { return &ch.trunk.tallies[ch.slot] }

// sent returns what has been sent on the channel.
func (ch *channel) sent() credit.Amount {
	y := ch.tally()
	sent := credit.Amount{Bytes: uint64(y.bytes), Records: uint64(y.records)}
	if p := ch.trunk.pasts[ch.slot]; p != nil {
		sent = sent.Plus(p.sent)
	}
	return sent
}

// count adds to what has been sent on the channel.
func (ch *channel) count(records, bytes int) {
	y := ch.tally()
	if y.bytes >= tallyFull {
		ch.past().sent = ch.sent()
		y.records, y.bytes = 0, 0
	}
	y.records += uint32(records)
	y.bytes += uint32(bytes)
}

// impede comes with every change that may stop the channel from flowing.
func (ch *channel) impede() { ch.tally().payer = nil }

// pay spends credit on a bundle's records until one cannot go, and returns how far it has come. Unless a
// consumer is behind, this is the one time that the sending node looks at a record after it is written.
func (t *trunk) pay(bundle []byte, expected int) (size, records int) {
	tallies := t.tallies
	framing.Warm(bundle)
	if framing.Dense(tallies, expected) {
		framing.Warm(tallies)
	}
	for ; size < len(bundle); records++ {
		n, slot := framing.Head(bundle, size)
		y, cost := &tallies[slot], credit.Amount{Bytes: uint64(framing.HeadSize + n), Records: 1}
		if checked.Enabled && y.payer != nil && !t.channels[slot].flows() {
			panic("send: a channel has stopped flowing without impede")
		}
		switch a := y.payer; {
		case a == nil || y.bytes >= tallyFull:
			if !t.channels[slot].pay(cost, n) {
				return size, records
			}
		case a.dry || !a.ledger.TrySpend(cost):
			return size, records
		default:
			y.records++
			y.bytes += framing.RunSize(n)
		}
		size += framing.HeadSize + n
	}
	return size, records
}

// pay is the trunk's for one record of n bytes, without the short cut.
func (ch *channel) pay(cost credit.Amount, n int) bool {
	if !ch.flows() || ch.account.dry || !ch.account.ledger.TrySpend(cost) {
		return false
	}
	ch.count(1, framing.Size(n))
	if ch.side == nil {
		ch.tally().payer = ch.account
	}
	return true
}
