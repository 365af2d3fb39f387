package link

import "github.com/shuffled/shuffled/internal/core/wire"

// maxLog is the number of unacknowledged frames at which data and the frames
// that can coalesce start to wait.
const maxLog = 1 << 16

// enqueue numbers a frame. It takes over one reference to b.
func (p *peer) enqueue(f *wire.Frame, b *block) {
	if p.gone {
		b.release()
		return
	}
	if p.log.Len() == 0 {
		p.progressAt = p.node.now
	}
	p.log.Push(entry{*f, b})
	p.queued += f.Weight()
}

// send sends a frame that needs no credit and passes the watermark.
func (p *peer) send(f wire.Frame) {
	p.enqueue(&f, nil)
	p.flushNow()
}

func (p *peer) flushNow() {
	if p.local {
		p.due = true
	} else if c := p.conn; c != nil && !c.flushAsked {
		c.flushAsked = true
		p.node.flushes = append(p.node.flushes, c.socket)
	}
}

// flushSoon lets what is pending wait a moment for more. Within the node only a
// busy producer's data does, which saves waking its consumers for every frame.
func (p *peer) flushSoon() {
	if n := p.node; p.local && n.batching == 0 {
		p.due = true
	} else if (p.local || p.conn != nil) && !p.lazy {
		p.lazy = true
		n.lazy = append(n.lazy, p)
		n.wakeAt(n.now + soon)
	}
}

// hurry sends the data that was waiting for more, when no more will come. With
// ack it also asks that the buffers in flight be freed at once.
func (n *Node) hurry(ack bool) {
	n.batching, n.self.due = 0, true
	peers := n.lazy
	if ack {
		peers = n.peers
	}
	for _, p := range peers {
		if ack && p.conn != nil && p.log.Len() > 0 {
			p.conn.askAck = true
		} else if p.queued == 0 {
			continue
		}
		p.flushNow()
	}
}

// payCredit sends the credit that flushCredit held back.
func (n *Node) payCredit() {
	for _, p := range n.lazy {
		if p.owesCredit {
			p.flushNow()
		}
	}
}

// writable reports whether data may enter the log. Frames in it that no driver
// has taken count as unsent, like those that a driver holds.
func (p *peer) writable() bool {
	c := p.conn
	return p.local || c != nil && c.synced && p.gate.Update(p.queued+c.unsent) && p.log.Len() < maxLog/2
}

// ungate gives the waiting channels their turn, as long as the gate stays open.
func (p *peer) ungate() {
	for p.writable() && p.gated.Len() > 0 {
		ch := p.gated.Pop()
		if ch.gatedOn != p {
			continue
		}
		ch.gatedOn = nil
		ch.pump()
		if o := ch.out; o.policy != nil && o.err == nil {
			o.bind()
		}
	}
}

// coalesce turns the marks that have moved since the last batch into frames.
func (p *peer) coalesce() {
	p.owesCredit = false
	for _, ch := range p.credits {
		ch.tell()
	}
	for _, ch := range p.backlogs {
		ch.tellBacklog(p)
	}
	clear(p.credits)
	clear(p.backlogs)
	p.credits, p.backlogs = p.credits[:0], p.backlogs[:0]
}

// scrub frees what the log holds of a channel that has been given up. All of its
// frames in order go, so the consumer sees some of its start and never a gap.
func (p *peer) scrub(id uint32) {
	for i := range p.log.Len() {
		e := p.log.At(i)
		if k := e.frame.Kind; e.frame.Channel != id || k != wire.KindData && k != wire.KindEvent && k != wire.KindEnd {
			continue
		}
		skip := wire.Frame{Kind: wire.KindSkip}
		if i >= p.written {
			p.queued += skip.Weight() - e.frame.Weight()
		}
		b := e.block
		*e = entry{frame: skip}
		b.release()
	}
}

// acknowledge frees the frames that the peer has received.
func (p *peer) acknowledge(received uint64) error {
	if received < p.acked || received > p.highest || p.conn.synced && received > p.acked+uint64(p.written) {
		return errorf(ErrProtocol, "it acknowledges %d frames, after %d and with %d sent", received, p.acked, p.highest)
	}
	if received > p.acked {
		p.progressAt = p.node.now
	}
	wasLong := p.log.Len() >= maxLog/2
	for ; p.acked < received; p.acked++ {
		e := p.log.Pop()
		if p.written > 0 {
			p.written--
		} else {
			p.queued -= e.frame.Weight()
		}
		e.block.release()
	}
	if !p.conn.synced || wasLong || p.node.closing {
		p.conn.synced = true
		p.ungate()
		p.flushNow()
	}
	return nil
}
