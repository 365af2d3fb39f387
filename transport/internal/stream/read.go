package stream

import (
	"cmp"
	"errors"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// ackBytes is how much is acknowledged without waiting for company. A consumer that
// keeps up sends credit sooner, and that carries the mark.
const ackBytes = 1 << 20

var (
	errGoodbye  = errors.New("goodbye")
	errReplaced = errors.New("another connection took its place")
)

// Receive handles the bytes of one read, and keeps no reference to them. If more is not nil, it
// is called once to add what else has arrived, without waiting. Those bytes go straight to the
// memory that consumers read them from.
func (c *Conn) Receive(first []byte, more func([]byte) int) {
	data, page, fresh := c.partial.land(c.link.table.slabs, first, more)
	defer page.Release()
	l := c.link
	w := l.table.clock.Begin()
	defer w.Finish()

	// The lock is not held while the user has the frames. One reader at a time is let
	// in, and the count is settled when it leaves, so none is handed over twice.
	l.mu.Lock()
	current := l.conn == c
	admitted := current && l.reader == nil
	if admitted {
		l.reader = c
	}
	if current {
		l.heardAt = w.Now
		l.bytesReceived += uint64(fresh)
	}
	l.mu.Unlock()
	if !current {
		return
	}
	rest, err := c.read(w, data, admitted)
	frames := uint64(len(c.frames))
	if frames > 0 {
		err = cmp.Or(l.user.Receive(w, c.frames, page), err)
		clear(c.frames)
		c.frames = c.frames[:0]
	}
	c.partial.keep(rest, page)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.received += frames
	if admitted {
		l.reader = nil
	}
	switch {
	case err == errGoodbye: //nolint:errorlint // never wrapped
		l.end(w, News{Parted, fault.Errorf(fault.ErrPeerLost, "node %q has closed", l.name), true})
	case err != nil && !errors.Is(err, wire.ErrChecksum) && !errors.Is(err, errReplaced):
		l.violate(w, err)
	case l.conn != c:
		l.flushNow(w)
	case err != nil:
		l.cfg.Logger.Warn("damaged frame; reconnecting", "peer", l.name)
		l.detach(w, err)
	case frames > 0:
		c.unackedBytes += fresh
		if c.unackedBytes >= ackBytes || c.ackDue {
			l.flushNow(w)
		} else {
			l.flushSoon(w)
		}
	case c.ackDue:
		l.flushNow(w)
	}
}

// read lists the numbered frames that are whole and sound, and returns what follows them.
func (c *Conn) read(w *work.List, data []byte, admitted bool) (rest []byte, err error) {
	for err == nil {
		var f *wire.Frame
		f, data, err = c.decoder.Next(data)
		switch {
		case f == nil:
			return data, err
		case f.Kind == wire.KindAck:
			err = c.handleAck(w, f)
		case !c.synced || !admitted:
			err = fault.Errorf(fault.ErrProtocol, "its first frame is not an acknowledgement, or it has not waited for ours")
		case f.Kind == wire.KindGoodbye:
			err = errGoodbye
		default:
			c.frames = append(c.frames, *f)
		}
	}
	return nil, err
}

func (c *Conn) handleAck(w *work.List, f *wire.Frame) error {
	l, m, now := c.link, f.Ack(), uint64(w.Now)
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn != c {
		return errReplaced
	}
	c.echo, c.echoAt = m.Time, w.Now
	c.ackDue = c.ackDue || f.Flags&wire.FlagAckNow != 0
	// The least sample on this connection is the path's own delay. Later ones
	// include queues, and sizing windows by them would grow those queues.
	if m.Echo != 0 && m.Echo <= now && m.Delay <= now-m.Echo {
		c.answeredAt = time.Duration(m.Echo)
		if sample := time.Duration(now - m.Echo - m.Delay); !c.timed || sample < l.RTT() {
			c.timed = true
			l.rtt.Store(int64(sample))
		}
	}
	return l.acknowledge(w, m.Received)
}
