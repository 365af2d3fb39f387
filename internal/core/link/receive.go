package link

import (
	"errors"
	"time"

	"github.com/shuffled/shuffled/internal/core/wire"
)

const (
	// copyUnlocked is the payload size from which the lock is worth giving up
	// for the copy.
	copyUnlocked = 4 << 10
	// ackBytes is how much data is acknowledged without waiting for company.
	// A consumer that keeps up sends credit sooner, and that carries the mark.
	ackBytes = 1 << 20
)

// An arrival is the place of a data frame whose payload is still coming in.
type arrival struct {
	ch    *inChan // nil if the payload is being dropped
	data  []byte
	block *block
}

// Receive handles bytes from the socket. It never waits for memory, because
// credit has set it aside, and keeps no reference to b.
func (c *Conn) Receive(b []byte) {
	p, n := c.peer, c.peer.node
	n.lock()
	defer n.unlock()
	if p.conn != c {
		return
	}
	p.heardAt = n.now
	p.bytesReceived += uint64(len(b))
	for step := wire.Complete; step != wire.NeedMore; {
		var err error
		if min(c.decoder.Missing(), len(b)) >= copyUnlocked {
			n.mu.Unlock()
			step, b, err = c.decoder.Next(b)
			n.mu.Lock()
			if p.conn != c {
				return
			}
		} else {
			step, b, err = c.decoder.Next(b)
		}
		switch {
		case err != nil:
		case step == wire.DataHeader:
			err = c.place(&c.decoder.Frame)
		case step == wire.Complete:
			err = c.complete(&c.decoder.Frame)
		}
		if errors.Is(err, wire.ErrChecksum) {
			n.cfg.Logger.Warn("damaged frame; reconnecting", "peer", p.name)
			p.detach(err)
		} else if err != nil {
			p.violate(err)
		}
		if p.conn != c {
			return
		}
	}
}

// place finds the memory for a data frame whose header has arrived.
func (c *Conn) place(f *wire.Frame) error {
	if !c.synced {
		return errorf(ErrProtocol, "its first frame is not an acknowledgement")
	}
	ch, err := c.peer.admit(f)
	if ch != nil {
		data, b := ch.place(int(f.Size))
		c.arriving = arrival{ch, data, b}
		c.decoder.Into(data)
	}
	return err
}

// admit returns the channel for a data frame, or nil if it is to be dropped.
func (p *peer) admit(f *wire.Frame) (*inChan, error) {
	ch, err := p.inChan(f.Channel)
	if ch == nil {
		return nil, err
	}
	if err := ch.admit(f); err != nil || ch.detached {
		return nil, err
	}
	return ch, nil
}

func (c *Conn) complete(f *wire.Frame) error {
	p := c.peer
	switch {
	case f.Kind == wire.KindAck:
		return c.handleAck(f)
	case !c.synced:
		return errorf(ErrProtocol, "its first frame is not an acknowledgement")
	case f.Kind == wire.KindGoodbye:
		p.adoptOrphans()
		p.fail(errorf(ErrPeerLost, "node %q has closed", p.name), true)
		return nil
	case f.Kind != wire.KindData:
		p.received++
		return p.handle(f)
	}
	p.received++
	a := c.arriving
	c.arriving = arrival{}
	if c.unackedBytes += int(f.Size); c.unackedBytes >= ackBytes {
		p.flushNow()
	} else {
		p.flushSoon()
	}
	if a.ch == nil || a.ch.detached {
		a.block.release()
		return nil
	}
	return a.ch.arrive(f, item{data: a.data, block: a.block, packed: len(f.Payload), codec: f.Codec})
}

func (c *Conn) handleAck(f *wire.Frame) error {
	p, now := c.peer, c.peer.node.now
	m := f.Ack()
	c.echo, c.echoAt = m.Time, now
	if f.Flags&wire.FlagAckNow != 0 {
		c.ackDue = true
		p.flushNow()
	}
	// The least sample on this connection is the path's own delay. Later ones
	// include queues, and sizing windows by them would grow those queues.
	if m.Echo != 0 && m.Echo <= uint64(now) && m.Delay <= uint64(now)-m.Echo {
		if sample := time.Duration(uint64(now) - m.Echo - m.Delay); !c.timed || sample < p.rtt {
			c.timed, p.rtt = true, sample
		}
	}
	return p.acknowledge(m.Received)
}

// deliverLocally hands the node's frames for itself to their channels, and
// reports whether there were any.
func (p *peer) deliverLocally() bool {
	if !p.due {
		return false
	}
	p.due = false
	p.coalesce()
	for p.log.Len() > 0 {
		e := p.log.Pop()
		var err error
		if e.frame.Kind == wire.KindData {
			err = p.deliverData(&e)
		} else {
			err = p.handle(&e.frame)
		}
		if err != nil {
			p.node.mu.Unlock() // or a deferred Close would turn the panic into a hang
			panic("link: a local channel broke the protocol: " + err.Error())
		}
	}
	p.queued = 0
	return true
}

// deliverData passes the producer's own buffer to the consumer. It copies only
// when that consumer already holds its part of the producer's memory, so that a
// slow one cannot stop the producer's other channels.
func (p *peer) deliverData(e *entry) error {
	f := &e.frame
	ch, err := p.admit(f)
	if ch == nil {
		e.block.release()
		return err
	}
	if lender := p.outs.get(f.Channel); lender != nil && lender.lend(e.block) {
		return ch.arrive(f, item{data: f.Payload, block: e.block, lender: lender})
	}
	data, b := ch.place(len(f.Payload))
	copy(data, f.Payload)
	e.block.release()
	return ch.arrive(f, item{data: data, block: b})
}

// handle acts on a numbered frame other than data.
func (p *peer) handle(f *wire.Frame) error {
	if !p.local && p.log.Len() > maxLog+4*(p.node.cfg.MaxChannels+p.outs.len) {
		return errorf(ErrLimit, "it leaves %d answers unacknowledged", p.log.Len())
	}
	switch {
	case f.Kind == wire.KindSkip:
		return nil
	case f.Kind == wire.KindOpen:
		return p.handleOpen(f)
	case f.Kind.FromProducer():
		ch, err := p.inChan(f.Channel)
		if ch == nil {
			return err
		}
		return ch.handle(f)
	}
	if ch := p.outs.get(f.Channel); ch != nil {
		return ch.handle(f)
	}
	return checkKnown(f.Channel, p.lastOut)
}

// inChan returns nil and no error for a channel that has been given up, since
// its frames may still have been on their way.
func (p *peer) inChan(id uint32) (*inChan, error) {
	if ch := p.ins.get(id); ch != nil {
		return ch, nil
	}
	return nil, checkKnown(id, p.lastIn)
}

func checkKnown(id, last uint32) error {
	if id == 0 || id > last {
		return errorf(ErrProtocol, "it names channel %d, which was never opened", id)
	}
	return nil
}
