package link

import (
	"math"
	"slices"

	"github.com/shuffled/shuffled/internal/core/wire"
)

// handleOpen joins a new channel to its input, or parks it until that opens.
func (p *peer) handleOpen(f *wire.Frame) error {
	n, m := p.node, f.Open()
	switch {
	case f.Channel != p.lastIn+1:
		return errorf(ErrProtocol, "it opens channel %d after %d", f.Channel, p.lastIn)
	case !wire.ValidName(m.Exchange) || m.Producer > wire.MaxIndex || m.Consumer > wire.MaxIndex:
		return errorf(ErrProtocol, "it opens channel %d with a bad name or subtask", f.Channel)
	}
	p.lastIn = f.Channel
	ch := &inChan{
		peer: p, id: f.Channel, key: key{m.Exchange, int(m.Consumer)},
		from: Endpoint{p.name, int(m.Producer)}, eventTime: math.MinInt64,
	}
	p.ins.add(ch.id, ch)
	if limit := n.cfg.MaxChannels; p.ins.len > limit && !p.local {
		ch.refuse(errorf(ErrLimit, "node %q takes at most %d channels from one peer", n.cfg.Name, limit))
		return nil
	}
	if in := n.inputFor[ch.key]; in != nil && in.attach(ch) {
		return nil
	}
	if limit := n.cfg.MaxChannels / 2; p.parked >= limit && !p.local {
		ch.refuse(errorf(ErrLimit, "node %q lets at most %d channels from one peer wait for their inputs", n.cfg.Name, limit))
		return nil
	}
	if n.orphans.Len() > 0 {
		// The producer is back, so the end that it left behind is of another run.
		n.unpark(ch.key, func(old *inChan) bool { return old.detached && old.from.Subtask == ch.from.Subtask })
	}
	ch.parked = true
	p.parked++
	n.parked[ch.key] = append(n.parked[ch.key], ch)
	return nil
}

// unpark removes the parked channels of an input for which take returns true.
func (n *Node) unpark(k key, take func(*inChan) bool) {
	left := slices.DeleteFunc(n.parked[k], func(ch *inChan) bool {
		ch.parked = !take(ch)
		if !ch.parked {
			ch.peer.parked--
		}
		return !ch.parked
	})
	if n.parked[k] = left; len(left) == 0 {
		delete(n.parked, k)
	}
}

func (ch *inChan) unpark() {
	if ch.parked {
		ch.peer.node.unpark(ch.key, func(other *inChan) bool { return other == ch })
	}
}

// adoptOrphans keeps, for a while, the parked channels of a departing peer that
// have ended empty. An input that opens late then ends at once, instead of
// waiting for a producer that finished without it.
func (p *peer) adoptOrphans() {
	n := p.node
	for _, ch := range p.ins.all() {
		if ch.parked && ch.ended && n.orphans.Len() < n.cfg.MaxChannels/2 {
			ch.detach()
			ch.orphanedAt = n.now
			n.orphans.Push(ch)
		}
	}
}

func (n *Node) expireOrphans() {
	for n.orphans.Len() > 0 {
		ch := *n.orphans.Front()
		if ch.parked && !n.overdue(ch.orphanedAt, max(n.cfg.OpenTimeout, n.cfg.Reconnect)) {
			return
		}
		n.orphans.Pop().unpark()
	}
}
