package eventloop

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"

	"github.com/panjf2000/gnet/v2"

	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// borrowedRounds is how many batches a subtask's goroutine writes before it
// leaves the rest to the loop.
const borrowedRounds = 2

// manyRecords is the size of a batch that takes about as long to make as to send.
// The loop sends such a batch, while its producer makes the next.
const manyRecords = 4096

// A Socket is one connection. The loop reads it. Whoever asks for a flush while
// nobody is writing takes the turn and writes, which saves a wake-up per batch
// and sends the bytes from the cache that they were just written to. What the
// kernel does not take goes to gnet's buffer, and until that has drained only
// the loop writes.
type Socket struct {
	loops *Loops
	raw   net.Conn
	conn  *stream.Conn
	turn  work.Turn
	more  func([]byte) int // reads the descriptor, on the loop

	vector   vector      // belongs to whoever has the turn
	rest     [][]byte    // of a batch, for the loop to write; belongs to whoever has the turn
	buffered bool        // gnet may hold bytes; belongs to whoever has the turn
	watch    atomic.Bool // the same, for the reader

	mu      sync.Mutex // held while fd is used off the loop, so that it is not reused meanwhile
	gc      gnet.Conn  // nil until opened
	fd      int
	closing bool
	closed  atomic.Bool // set under mu
}

// NewSocket wraps a connection for which [Takes] is true. Until Start, the turn
// to write is nobody's to take.
func (l *Loops) NewSocket(c net.Conn) *Socket {
	s := &Socket{loops: l, raw: c}
	s.more = func(to []byte) int { return readMore(s.fd, to) }
	s.turn.Take()
	return s
}

// Start hands the connection to a loop, after the handshake.
func (s *Socket) Start(conn *stream.Conn) {
	s.conn = conn
	client, err := s.loops.admit()
	if err != nil {
		s.raw.Close()
		conn.Closed(err)
		return
	}
	_, err = client.EnrollContext(s.raw, s)
	s.mu.Lock()
	opened := s.gc != nil
	s.mu.Unlock()
	if !opened { // Enroll reports success when the poller turns the descriptor down
		conn.Closed(errors.Join(errors.New("the event loop could not take the connection"), err))
		s.loops.sockets.Done()
	}
}

// opened runs on the loop, and reports whether the connection is still wanted.
func (s *Socket) opened(c gnet.Conn) bool {
	s.mu.Lock()
	s.gc, s.fd = c, c.Fd()
	wanted := !s.closing
	s.mu.Unlock()
	s.drive(true)
	return wanted
}

func (s *Socket) received(b []byte) {
	if len(b) < firstRead {
		s.conn.Receive(b, nil)
	} else {
		s.conn.Receive(b, s.more)
	}
	// gnet has no event for a drained buffer. Traffic is the earliest sign of one.
	if s.watch.Load() && s.turn.Take() {
		s.drive(true)
	}
}

// ended runs on the loop, before gnet closes the descriptor.
func (s *Socket) ended(err error) {
	s.mu.Lock()
	s.closed.Store(true)
	s.mu.Unlock()
	s.conn.Closed(err)
	s.Flush()
}

// Close implements [stream.Socket].
func (s *Socket) Close() {
	s.mu.Lock()
	gc, first := s.gc, !s.closing
	s.closing = true
	s.mu.Unlock()
	if gc != nil && first {
		s.loops.whileRunning(gc.Close)
	}
}

// Flush implements [stream.Socket].
func (s *Socket) Flush() {
	if s.turn.Take() {
		s.drive(false)
	}
}

// drive writes until nothing is pending. The caller has the turn, and drive gives
// it up or passes it on.
func (s *Socket) drive(onLoop bool) {
	for round := 0; ; round++ {
		s.turn.Begin() // before looking, so that no request is lost
		if s.closed.Load() {
			s.loops.sockets.Done() // and the turn is never given up again
			return
		}
		if !onLoop && (s.buffered || round == borrowedRounds || s.conn.Records() >= manyRecords) {
			s.onLoop()
			return
		}
		if s.buffered {
			s.report()
		}
		if s.conn.Collect() {
			if s.conn.Compresses() {
				go s.compress()
				return
			}
			if !s.write(onLoop) {
				return
			}
		}
		if s.turn.End() {
			return
		}
	}
}

func (s *Socket) compress() {
	if s.write(false) && !s.turn.End() {
		s.drive(false)
	}
}

// write sends a batch, and reports false if the loop has to finish it and has
// been given the turn.
func (s *Socket) write(onLoop bool) bool {
	batch := s.conn.Encode()
	if !s.buffered {
		batch = s.writeDirect(batch)
		if len(batch) == 0 {
			s.conn.Written(0)
			return true
		}
	}
	if onLoop {
		s.writeOnLoop(batch)
		return true
	}
	s.rest = batch
	s.onLoop()
	return false
}

// writeDirect returns what the kernel did not take. After an error that is all
// of it, and gnet meets the error again and closes the connection.
func (s *Socket) writeDirect(batch [][]byte) [][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed.Load() {
		return nil
	}
	n, _ := s.vector.write(s.fd, batch)
	n = max(n, 0)
	for len(batch) > 0 && n >= len(batch[0]) {
		n, batch = n-len(batch[0]), batch[1:]
	}
	if len(batch) > 0 {
		batch[0] = batch[0][n:]
	}
	return batch
}

func (s *Socket) writeOnLoop(batch [][]byte) {
	// gnet would write to a closed descriptor's number, whoever has it now.
	if !s.closed.Load() {
		_, _ = s.gc.Writev(batch) // on an error gnet closes the connection, which reports it
	}
	s.report()
}

// report runs on the loop, and tells the protocol what gnet holds.
func (s *Socket) report() {
	unsent := 0
	if !s.closed.Load() {
		unsent = s.gc.OutboundBuffered()
	}
	s.buffered = unsent > 0
	s.watch.Store(s.buffered)
	s.conn.Written(unsent)
}

// onLoop passes the turn to the loop. The loops cannot have stopped, since they
// wait for the turn's last holder.
func (s *Socket) onLoop() {
	s.loops.whileRunning(func() error { return s.gc.EventLoop().Execute(context.Background(), (*resume)(s)) })
}

// resume is the loop taking the turn over.
type resume Socket

func (r *resume) Run(context.Context) error {
	s := (*Socket)(r)
	if rest := s.rest; rest != nil {
		s.rest = nil
		s.writeOnLoop(rest)
	}
	s.drive(true)
	return nil
}
