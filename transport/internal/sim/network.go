package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/stream"
)

var (
	errReset   = errors.New("connection reset")
	errStopped = errors.New("closed by this side")
)

// A path is the network between two names. It outlives their machines.
type path struct {
	ends      [2]string
	delay     time.Duration // one way
	bandwidth int           // bytes a second each way; zero if no limit
	kernel    int           // bytes that a socket's own buffer takes

	writes map[*machine]int // system calls so far

	stalledUntil, darkUntil time.Duration
	cutIn, flipIn           int // bytes to go, counting the one that is hit; zero if never
}

func (w *world) path(a, b string) *path {
	ends := [2]string{min(a, b), max(a, b)}
	for _, p := range w.paths {
		if p.ends == ends {
			return p
		}
	}
	p := &path{ends: ends, delay: 20 * time.Microsecond, kernel: 64 << 10, writes: map[*machine]int{}}
	w.paths = append(w.paths, p)
	return p
}

// A socket is one end of a connection, with its driver.
type socket struct {
	m     *machine
	path  *path
	other *socket
	conn  *stream.Conn // nil during the handshake
	tap   tap

	greeting func(error) // hears of new bytes, or of the end, during the handshake
	inbox    []byte

	pending   []byte        // the kernel's, and then the driver's
	arrivesAt time.Duration // when the last piece sent will have arrived
	sending   bool
	writing   bool // between Collect and Written
	waiting   bool // for the kernel to take the batch
	flushDue  bool
	severed   bool // what it sends is lost
	closed    bool
}

func (m *machine) newSocket(p *path) *socket {
	s := &socket{m: m, path: p}
	m.sockets = append(m.sockets, s)
	return s
}

func (s *socket) Flush() {
	if !s.flushDue {
		s.flushDue = true
		s.m.w.soon(s.drive)
	}
}

func (s *socket) Close() { s.m.w.soon(func() { s.shut(errStopped) }) }

func (s *socket) unsent() int { return max(0, len(s.pending)-s.path.kernel) }

// drive is the writer. Other events may come between its three calls, as other
// goroutines do.
func (s *socket) drive() {
	if s.closed || s.conn == nil || s.writing || !s.flushDue {
		return
	}
	if !s.m.blocking {
		s.conn.Written(s.unsent())
	}
	if s.flushDue = false; !s.conn.Collect() {
		return
	}
	s.writing = true
	if s.m.w.oneIn(3) {
		s.m.w.soon(s.writeBatch)
	} else {
		s.writeBatch()
	}
}

func (s *socket) writeBatch() {
	if s.m.crashed {
		return
	}
	parts := s.conn.Encode()
	if batch := slices.Concat(parts...); !s.closed {
		s.path.writes[s.m]++
		s.write(s.inspect(batch))
	}
	if s.waiting = s.m.blocking && s.unsent() > 0 && !s.closed; !s.waiting {
		s.written()
	}
}

func (s *socket) written() {
	s.writing, s.waiting = false, false
	if s.conn.Written(s.unsent()); s.flushDue {
		s.m.w.soon(s.drive)
	}
}

func (s *socket) write(b []byte) {
	if len(s.pending) == 0 {
		s.pending = b
	} else {
		s.pending = append(s.pending, b...)
	}
	s.transmit()
}

// transmit puts pending bytes on the wire, in pieces of any size.
func (s *socket) transmit() {
	w, p := s.m.w, s.path
	for len(s.pending) > 0 && !s.sending {
		busy := p.stalledUntil - w.now
		if busy <= 0 {
			n := len(s.pending)
			if p.bandwidth > 0 {
				n = min(n, max(p.bandwidth/200, 1500))
			}
			if w.oneIn(4) {
				n = 1 + w.rng.IntN(n)
			}
			piece := s.pending[:n:n]
			s.pending = s.pending[n:]
			if s.carry(piece); p.bandwidth == 0 {
				continue
			}
			busy = time.Duration(n) * time.Second / time.Duration(p.bandwidth)
		}
		s.sending = true
		w.after(busy, func() {
			s.sending = false
			if s.transmit(); s.waiting && s.unsent() == 0 {
				s.written()
			}
		})
	}
}

// carry takes a piece to the other end, through whatever faults lie in wait.
func (s *socket) carry(piece []byte) {
	w, p := s.m.w, s.path
	if s.severed = s.severed || w.now < p.darkUntil; s.severed {
		return
	}
	if at, hit := countDown(&p.flipIn, len(piece)); hit {
		w.tracef("%s: a bit flips", s.m)
		piece[at] ^= 1 << w.rng.IntN(8)
	}
	if at, hit := countDown(&p.cutIn, len(piece)); hit {
		w.tracef("%s: the connection is cut", s.m)
		piece = piece[:at]
		s.severed, s.other.severed = true, true
		for _, end := range []*socket{s, s.other} {
			if !w.oneIn(8) { // or it is left half open
				w.after(p.delay+w.span(0, 5*time.Millisecond), func() { end.shut(errReset) })
			}
		}
	}
	// Pieces that left together still arrive apart, and in order.
	s.arrivesAt = max(s.arrivesAt, w.now+p.delay) + time.Duration(w.rng.IntN(10_000))
	w.after(s.arrivesAt-w.now, func() { s.other.receive(piece) })
}

func countDown(left *int, n int) (at int, hit bool) {
	at, hit = *left-1, 0 < *left && *left <= n
	*left = max(*left-n, 0)
	return at, hit
}

func (s *socket) receive(b []byte) {
	switch {
	case s.closed || len(b) == 0:
	case s.conn != nil:
		s.read(b)
	default:
		s.inbox = append(s.inbox, b...)
		s.greeting(nil)
	}
}

// read hands a piece over as the drivers do: whole, or its start and then as much more as is asked for.
func (s *socket) read(b []byte) {
	for len(b) > 0 {
		if s.m.w.oneIn(2) {
			s.conn.Receive(b, nil)
			return
		}
		first := b[:1+s.m.w.rng.IntN(len(b))]
		b = b[len(first):]
		s.conn.Receive(first, func(to []byte) int {
			n := copy(to, b)
			b = b[n:]
			return n
		})
	}
}

// shut ends this side. The other hears of it after what is already on the wire.
func (s *socket) shut(err error) {
	w := s.m.w
	if s.closed {
		return
	}
	s.closed, s.pending = true, nil
	s.m.sockets = slices.DeleteFunc(s.m.sockets, func(o *socket) bool { return o == s })
	switch {
	case s.m.crashed:
	case s.conn == nil:
		s.greeting(err)
	default:
		if s.conn.Closed(err); s.waiting {
			s.written()
		}
	}
	if !s.severed && w.now >= s.path.darkUntil {
		w.after(max(s.arrivesAt, s.path.stalledUntil, w.now)-w.now+s.path.delay, func() { s.other.shut(errReset) })
	}
}
