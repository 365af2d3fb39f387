// Package eventloop drives plain TCP connections on gnet's event loops. It moves
// bytes between sockets and package stream, and leaves listening, dialling and the
// handshake to its caller: gnet serves here as a poller only.
//
// The package rests on these facts about gnet v2.9.7:
//
//   - Its server reports port 0 as 0, is slow to stop, and stops on an accept error. So
//     connections are made elsewhere, and enrolled in a gnet client.
//   - Its outbound buffer is unbounded, and it has no event for a socket that has become
//     writable. So the watermarks count OutboundBuffered, which is checked again on traffic,
//     and on a timer that runs only while it is not zero.
//   - A write after a close goes to whoever has reused the descriptor, and calls after Stop
//     hang or do the same. So every write checks a flag that OnClose sets under a lock, and
//     the loops stop only after the last socket.
//   - Close drops unsent bytes. So a closed socket never means success, and a stream ends
//     with a marker that is acknowledged.
//   - Writev changes its argument, allocates, and fails above 1,024 slices. So a batch has at
//     most 500 frames, its slices are used once, and gnet gets only what our own writev leaves.
//   - It reads into its own buffer before it calls us, and reading cannot be paused. So that
//     buffer is small, we read the rest into a slab, and credit bounds what arrives.
//   - It has no TLS, which therefore runs on package netconn.
package eventloop

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"sync"

	"github.com/panjf2000/gnet/v2"
	"github.com/panjf2000/gnet/v2/pkg/logging"
)

// Loops is a set of event loops, started when the first connection needs them.
type Loops struct {
	count   int
	logger  *slog.Logger
	sockets sync.WaitGroup

	// gnet must not be touched once it has stopped: Enroll would hang, and a
	// wake-up would be written to whatever has reused the descriptor.
	mu      sync.RWMutex
	client  *gnet.Client
	stopped bool
}

// New returns a set of count loops.
func New(count int, logger *slog.Logger) *Loops { return &Loops{count: count, logger: logger} }

// Takes reports whether c can run on an event loop. gnet hands an address's zone
// to a pool of writable bytes when it closes, so zones are kept from it.
func Takes(c net.Conn) bool {
	if _, ok := c.(*net.TCPConn); !ok {
		return false
	}
	addr, ok := c.RemoteAddr().(*net.TCPAddr)
	return ok && addr.Zone == ""
}

// admit counts a socket in, starting the loops if need be.
func (l *Loops) admit() (*gnet.Client, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.stopped {
		return nil, net.ErrClosed
	}
	if l.client == nil {
		client, err := startClient(gnet.WithNumEventLoop(l.count), gnet.WithReadBufferCap(firstRead), gnet.WithTCPNoDelay(gnet.TCPNoDelay))
		if err != nil {
			return nil, fmt.Errorf("starting the event loops: %w", err)
		}
		l.client = client
	}
	l.sockets.Add(1)
	return l.client, nil
}

// starting keeps one node from taking another's silent logger for the program's.
var starting sync.Mutex

// startClient starts a silent client. gnet makes a new client's logger the whole process's, and
// announces the start through that, so the program's own is put back only afterwards.
func startClient(options ...gnet.Option) (*gnet.Client, error) {
	starting.Lock()
	defer starting.Unlock()
	logger, flusher := logging.GetDefaultLogger(), logging.GetDefaultFlusher()
	defer func() {
		if logging.GetDefaultLogger() == (gnetLogger{}) { // or else the program has just set another
			logging.SetDefaultLoggerAndFlusher(logger, flusher)
		}
	}()
	client, err := gnet.NewClient(&handler{}, append(options, gnet.WithLogger(gnetLogger{}))...)
	if err != nil {
		return nil, err
	}
	return client, client.Start()
}

// whileRunning calls f unless the loops have stopped.
func (l *Loops) whileRunning(f func() error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.stopped {
		return
	}
	if err := f(); err != nil {
		l.logger.Error("waking an event loop", "cause", err)
	}
}

// Stop waits for the sockets to finish, and stops the loops. The caller has
// closed every socket and starts no more.
func (l *Loops) Stop() error {
	l.sockets.Wait()
	l.mu.Lock()
	l.stopped = true
	client := l.client
	l.mu.Unlock()
	if client == nil {
		return nil
	}
	return client.Stop()
}

type handler struct{ gnet.BuiltinEventEngine }

func (*handler) OnOpen(c gnet.Conn) ([]byte, gnet.Action) {
	if !c.Context().(*Socket).opened(c) {
		return nil, gnet.Close
	}
	return nil, gnet.None
}

func (*handler) OnTraffic(c gnet.Conn) gnet.Action {
	// Taking everything keeps gnet from copying a remainder to a buffer of its own.
	if b, err := c.Next(-1); err == nil {
		c.Context().(*Socket).received(b)
	}
	return gnet.None
}

func (*handler) OnClose(c gnet.Conn, err error) gnet.Action {
	if err == nil || errors.Is(err, io.EOF) {
		err = errors.New("the connection was closed")
	}
	c.Context().(*Socket).ended(err)
	return gnet.None
}

// gnetLogger silences our loops, since gnet's own logger writes to
// standard output. Every error that matters also reaches OnClose.
type gnetLogger struct{}

func (gnetLogger) Debugf(string, ...any)          {}
func (gnetLogger) Infof(string, ...any)           {}
func (gnetLogger) Warnf(string, ...any)           {}
func (gnetLogger) Errorf(string, ...any)          {}
func (gnetLogger) Fatalf(format string, a ...any) { panic(fmt.Sprintf(format, a...)) }
