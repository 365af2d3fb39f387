package sim

import (
	"bytes"
	"errors"
	"io"
	"time"

	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const handshakeTimeout = 500 * time.Millisecond

var errNoAnswer = errors.New("no answer")

// dial carries out one attempt to connect, as package transport does.
func (m *machine) dial(d *stream.Dial) {
	w, to := m.w, m.w.machine(d.Peer())
	p := w.path(m.cfg.Name, d.Peer())
	fail := func(after time.Duration, err error) {
		w.after(after, func() {
			if !m.dead {
				w.tracef("%s cannot dial %s: %v", m, d.Peer(), err)
				d.Fail(err)
			}
		})
	}
	switch {
	case m.dead:
	case to == nil || to.dialsOnly:
		fail(0, errors.New("its address is not known"))
	case to.quiet || w.now < p.darkUntil:
		fail(handshakeTimeout, errNoAnswer)
	case to.dead:
		fail(2*p.delay, stream.ErrRefused)
	default:
		near, far := m.newSocket(p), to.newSocket(p)
		near.other, far.other = far, near
		far.accept()
		near.greet(d)
	}
}

func (s *socket) greet(d *stream.Dial) {
	w := s.m.w
	s.awaitHello(func(reply wire.Hello, err error) {
		if err != nil {
			w.tracef("%s cannot greet %s: %v", s.m, d.Peer(), err)
			d.Fail(err)
			s.shut(err)
			return
		}
		w.tracef("%s is answered: %+v", s.m, reply)
		s.start(d.Complete(reply, s))
	})
	w.after(2*s.path.delay, func() {
		if s.closed {
			return
		}
		mine, err := d.Hello()
		if err != nil {
			s.shut(err)
			return
		}
		s.write(mine.Append(nil))
	})
}

func (s *socket) accept() {
	s.awaitHello(func(hello wire.Hello, err error) {
		if err != nil {
			s.shut(err)
			return
		}
		s.m.w.tracef("%s is greeted: %+v", s.m, hello)
		reply, conn := s.m.node.Links.Accept(hello, s)
		s.write(reply.Append(nil))
		s.start(conn)
	})
}

// awaitHello calls then once, with the other side's Hello or with why there is none.
func (s *socket) awaitHello(then func(wire.Hello, error)) {
	over := false
	s.greeting = func(err error) {
		if over {
			return
		}
		var hello wire.Hello
		if err == nil {
			r := bytes.NewReader(s.inbox)
			if hello, err = wire.ReadHello(r); errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
				return
			}
			s.inbox = s.inbox[len(s.inbox)-r.Len():]
		}
		over = true
		then(hello, err)
	}
	s.m.w.after(handshakeTimeout, func() {
		if !over {
			s.shut(errNoAnswer)
		}
	})
}

// start hands the connection to its driver, or closes it if it is of no use.
func (s *socket) start(conn *stream.Conn) {
	if conn == nil {
		s.m.w.after(s.path.delay+time.Millisecond, func() { s.shut(errStopped) })
		return
	}
	s.conn = conn
	s.tap.decoder, s.tap.encoder.Checked = wire.Decoder{Checked: true, MaxData: s.m.size}, true
	if len(s.inbox) > 0 {
		conn.Receive(s.inbox, nil)
	}
	s.m.w.soon(s.drive)
}
