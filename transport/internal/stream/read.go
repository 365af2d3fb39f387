package stream

import (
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

// Receive handles bytes from the socket. It never waits for memory, because credit
// has set it aside, and keeps no reference to b.
func (c *Conn) Receive(b []byte) {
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
		l.bytesReceived += uint64(len(b))
	}
	l.mu.Unlock()
	if !current {
		return
	}
	frames, err := c.read(w, b, admitted)
	if frames > 0 {
		if late := l.user.Received(w); late != nil {
			err = late
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if l.received += frames; admitted {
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
		if c.unackedBytes += len(b); c.unackedBytes >= ackBytes || c.ackDue {
			l.flushNow(w)
		} else {
			l.flushSoon(w)
		}
	case c.ackDue:
		l.flushNow(w)
	}
}

// read returns how many numbered frames it has handed to the user.
func (c *Conn) read(w *work.List, b []byte, admitted bool) (frames uint64, err error) {
	for err == nil {
		var f *wire.Frame
		switch f, b, err = c.decoder.Next(b); {
		case f == nil:
			return frames, err
		case f.Kind == wire.KindAck:
			err = c.handleAck(w, f)
		case !c.synced || !admitted:
			err = fault.Errorf(fault.ErrProtocol, "its first frame is not an acknowledgement, or it has not waited for ours")
		case f.Kind == wire.KindGoodbye:
			err = errGoodbye
		default:
			frames++
			err = c.link.user.Receive(w, c.decoder.Version, f)
		}
	}
	return frames, err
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
