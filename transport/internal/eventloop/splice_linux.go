package eventloop

import (
	"errors"
	"sync"
	"sync/atomic"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/shuffled/shuffled/transport/internal/memory"
)

// pipeSize has a slot for each of the system's pages in a batch, and is the most that a process
// may ask for by default.
const pipeSize = 1 << 20

// A splicer gives sockets references to memory, through pipes. It has a pipe for each goroutine
// that has written at one time, and not for each connection.
type splicer struct {
	on atomic.Bool // until the system refuses

	mu    sync.Mutex
	pipes []*pipe // are empty
}

type pipe struct {
	ends   [2]int
	iovecs []unix.Iovec
}

func (s *splicer) start() { s.on.Store(memory.CanExpose()) }

func (s *splicer) works() bool { return s.on.Load() }

// write is vector.write without the copy. It reports false if it has not been able to try.
func (s *splicer) write(fd int, batch [][]byte) (n int, tried bool) {
	p, err := s.take()
	if err != nil {
		s.judge(err)
		return 0, false
	}
	p.iovecs = appendIovecs(p.iovecs[:0], batch)
	queued, err := unix.Vmsplice(p.ends[1], p.iovecs, unix.SPLICE_F_NONBLOCK)
	clear(p.iovecs)
	if err == nil {
		var sent int64
		sent, err = splice(p.ends[0], fd, queued)
		n = int(max(sent, 0))
	}
	s.judge(err)
	if err != nil || n < queued { // there is no cheaper way to empty it
		p.close()
		return n, n > 0
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pipes = append(s.pipes, p)
	return n, true
}

func appendIovecs(iovecs []unix.Iovec, batch [][]byte) []unix.Iovec {
	for _, b := range batch {
		iovec := unix.Iovec{Base: unsafe.SliceData(b)}
		iovec.SetLen(len(b))
		iovecs = append(iovecs, iovec)
	}
	return iovecs
}

func splice(from, to, n int) (int64, error) {
	sent, err := unix.Splice(from, nil, to, nil, n, unix.SPLICE_F_NONBLOCK)
	return int64(sent), err //nolint:unconvert // it is an int on 32-bit systems
}

// resetOnClose has a socket drop what it has yet to send when it is closed. It would otherwise go on
// sending from our memory for minutes. The next connection sends those frames again.
func resetOnClose(fd int) {
	_ = unix.SetsockoptLinger(fd, unix.SOL_SOCKET, unix.SO_LINGER, &unix.Linger{Onoff: 1}) // it cannot fail on a socket
}

// judge gives splicing up if a sandbox or a limit forbids it.
func (s *splicer) judge(err error) {
	if errors.Is(err, unix.ENOSYS) || errors.Is(err, unix.EPERM) || errors.Is(err, unix.EACCES) || errors.Is(err, unix.EINVAL) {
		s.on.Store(false)
	}
}

func (s *splicer) take() (*pipe, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.pipes) - 1; last >= 0 {
		p := s.pipes[last]
		s.pipes = s.pipes[:last]
		return p, nil
	}
	p := new(pipe)
	if err := unix.Pipe2(p.ends[:], unix.O_CLOEXEC); err != nil {
		return nil, err
	}
	if _, err := unix.FcntlInt(uintptr(p.ends[1]), unix.F_SETPIPE_SZ, pipeSize); err != nil {
		p.close()
		return nil, err
	}
	return p, nil
}

func (p *pipe) close() {
	_ = unix.Close(p.ends[0]) // neither can fail
	_ = unix.Close(p.ends[1])
}

// stop closes the pipes, once nobody writes.
func (s *splicer) stop() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range s.pipes {
		p.close()
	}
	s.pipes = nil
}
