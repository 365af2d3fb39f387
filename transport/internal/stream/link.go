// Package stream keeps a node's links. A link is a reliable, ordered stream of frames
// each way between two nodes, which outlives its connections. The package owns the
// hello, the numbered log, acknowledgements, resuming and the watermark gate. It knows
// nothing of channels or credit, and is handed bytes and time by a driver.
//
//	table.go      the links, by name
//	dial.go       when to connect, and to try again
//	handshake.go  giving a link a connection
//	log.go        frames on their way out
//	conn.go       batches for the socket
//	read.go       frames from the socket
//	link.go       breaks, and the end
//
// Each link has one lock, which is never held across a call of its [User].
package stream

import (
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
	"github.com/shuffled/shuffled/watermark"
)

// Config holds the settings of all of a node's links. Nothing here has a default.
type Config struct {
	Name       string
	BufferSize int
	Gate       watermark.Gate // copied for each link
	Liveness   time.Duration
	Reconnect  time.Duration
	Encrypted  bool         // TLS guards the frames, which then need no checksums
	Logger     *slog.Logger // must not wait
}

// A Host gives links chance and connections. Its methods must not wait, or call the node.
type Host interface {
	Random() uint64
	// Dial starts an attempt to connect.
	Dial(*Dial)
}

// A User is what a link carries frames for.
type User interface {
	// Receive takes the numbered frames of one read, which lie in the page. They are valid
	// until it returns, unless it retains that. An error cuts the peer off.
	Receive(w *work.List, frames []wire.Frame, page *memory.Page) error
	// Hear is told what has become of the link.
	Hear(w *work.List, n News)
	// Busy reports whether there are channels. It must take no lock.
	Busy() bool
	// Trunks returns how many trunks the two nodes may have between them. It must take no lock.
	Trunks() int
}

// News is a change in a link.
type News struct {
	Kind NewsKind
	Err  error
	// Retry says of a link that is Over that another may do for channels not yet accepted.
	Retry bool
}

// A NewsKind says what [News] is.
type NewsKind uint8

// The kinds of news.
const (
	Room   NewsKind = iota // more may be sent
	Silent                 // the peer is probably dead, though the link may yet mend
	Misfit                 // the peer has never been met, and turns out not to fit
	Over                   // the link has ended
	Parted                 // the same, by the peer's goodbye
)

// A Link is the stream to one other node, for one incarnation of each.
type Link struct {
	table       *Table
	cfg         *Config
	name        string
	incarnation uint64
	user        User
	alarm       work.Alarm

	// Written under mu, and read without it.
	gone, watched atomic.Bool
	rtt           atomic.Int64
	trouble       atomic.Pointer[error] // why there is no connection; nil while there is one

	mu        sync.Mutex
	remembers uint64 // the other side's incarnation; zero until they have met
	conn      *Conn  // nil while the link is down
	reader    *Conn  // is handing frames to the user, which are not yet in received
	received  uint64
	log

	heardAt, downAt time.Duration
	silent          bool // the user has been told so
	leaving         bool
	watchers        []chan<- struct{}
	dialer

	peakUnsent, connections  int
	bytesSent, bytesReceived uint64
}

var errNotTried = errors.New("it has not answered yet")

// Name returns the peer's name.
func (l *Link) Name() string { return l.name }

// User returns what the link was made for.
func (l *Link) User() User { return l.user }

// RTT returns the least round trip on the last connection. It takes no lock.
func (l *Link) RTT() time.Duration { return time.Duration(l.rtt.Load()) }

// Trouble returns why the link has no connection, or nil if it has. It takes no lock.
func (l *Link) Trouble() error {
	if err := l.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

func (l *Link) tell(w *work.List, n News) {
	w.Do(work.Func(func(w *work.List) { l.user.Hear(w, n) }))
}

// chores keeps the link alive, or finds that it is not.
func (l *Link) chores(w *work.List) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gone.Load() {
		return
	}
	l.alarm.Set(w, w.Now+work.ChorePeriod)
	if c := l.conn; c != nil {
		switch {
		case w.Overdue(l.heardAt, l.cfg.Liveness):
			l.detach(w, fault.Errorf(fault.ErrTimeout, "nothing heard for %v", l.cfg.Liveness))
		case l.stuck(w, max(l.progressAt, c.since)):
			l.violate(w, fault.Errorf(fault.ErrProtocol, "it sends but does not read"))
		default:
			c.heartbeat(w)
			return
		}
	}
	if l.gone.Load() {
		return
	}
	met := l.remembers != 0
	if met && w.Overdue(l.heardAt, l.cfg.Liveness) {
		l.doubt(w)
	}
	switch {
	case !met && !l.needed() && l.dial == nil:
		l.end(w, News{Over, fault.ErrNodeClosed, true})
	case met && w.Overdue(l.downAt, l.cfg.Reconnect):
		l.end(w, News{Over, fault.Errorf(fault.ErrPeerLost, "node %q has been out of reach for %v: %v", l.name, l.cfg.Reconnect, l.Trouble()), true})
	default:
		l.redial(w)
	}
}

// stuck reports whether frames have waited from the given time for longer than a break explains.
func (l *Link) stuck(w *work.List, since time.Duration) bool {
	return l.entries.Len() > 0 && w.Overdue(since, 2*l.cfg.Liveness+l.cfg.Reconnect)
}

// needed reports whether there is a reason to dial.
func (l *Link) needed() bool {
	return l.user.Busy() || l.entries.Len() > 0 || l.watched.Load() && !l.leaving
}

func (l *Link) doubt(w *work.List) {
	if !l.silent {
		l.silent = true
		l.tell(w, News{Kind: Silent, Err: fault.Errorf(fault.ErrPeerLost, "node %q does not answer: %v", l.name, l.Trouble())})
	}
}

// disconnect fences the connection. What it has not delivered stays in the log.
func (l *Link) disconnect(w *work.List) {
	socket := l.conn.socket
	w.DoLast(work.Func(func(*work.List) { socket.Close() }))
	l.conn = nil
	l.rewind()
}

// detach takes the link down, to be dialled again.
func (l *Link) detach(w *work.List, err error) {
	c := l.conn
	l.disconnect(w)
	l.downAt = w.Now
	l.trouble.Store(&err)
	if l.leaving && !l.vital() {
		l.end(w, News{Kind: Over, Err: fault.ErrNodeClosed})
		return
	}
	if l.stuck(w, l.progressAt) { // as on a path that damages or drops the same frame every time
		l.end(w, News{Over, fault.Errorf(fault.ErrPeerLost, "no connection to node %q has got anything through for %v: %v",
			l.name, (w.Now - l.progressAt).Round(time.Second), err), true})
		return
	}
	l.logLoss("link down", err)
	if c.synced {
		l.attempts = 0
	}
	l.backOff(w)
}

// logLoss warns if channels depend on the link.
func (l *Link) logLoss(what string, cause error) {
	log := l.cfg.Logger.Info
	if l.user.Busy() {
		log = l.cfg.Logger.Warn
	}
	log(what, "peer", l.name, "cause", cause)
}

// Violate cuts off a peer that has broken the protocol.
func (l *Link) Violate(w *work.List, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.violate(w, err)
}

func (l *Link) violate(w *work.List, err error) {
	if !l.gone.Load() {
		l.cfg.Logger.Warn("peer cut off", "peer", l.name, "cause", err)
		l.end(w, News{Kind: Over, Err: &fault.Violation{Peer: l.name, Err: err}})
	}
}

// End gives the link up at once.
func (l *Link) End(w *work.List, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.end(w, News{Kind: Over, Err: err})
}

// end is the end of the incarnation.
func (l *Link) end(w *work.List, n News) {
	if l.gone.Load() {
		return
	}
	if n.Kind == Over && errors.Is(n.Err, fault.ErrPeerLost) {
		l.logLoss("link given up", n.Err)
	}
	if l.conn != nil {
		l.disconnect(w)
	}
	l.drop()
	l.attempts++
	if n.Retry {
		l.attempts = 0
	}
	l.trouble.Store(&n.Err)
	l.gone.Store(true)
	l.wakeWatchers(w)
	l.tell(w, n)
	w.Do(work.Func(func(w *work.List) { l.table.remove(w, l) }))
}

// TakeLeave starts the goodbye of a closing node, whose user has sent its last frame.
func (l *Link) TakeLeave(w *work.List) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.leaving = true
	switch {
	case l.conn != nil:
		l.conn.askAck = true
		l.flushNow(w)
	case !l.vital():
		l.end(w, News{Kind: Over, Err: fault.ErrNodeClosed})
	}
}

// Stats is a snapshot of a link. Package transport documents the fields.
type Stats struct {
	Name                     string
	Connected                bool
	Connections              int
	RoundTrip                time.Duration
	Unsent, PeakUnsent       int
	BytesSent, BytesReceived uint64
	Err                      error
}

// Stats returns a snapshot of the link.
func (l *Link) Stats() Stats {
	l.mu.Lock()
	defer l.mu.Unlock()
	s := Stats{
		Name: l.name, Connected: l.conn != nil, Connections: l.connections, RoundTrip: l.RTT(),
		PeakUnsent: l.peakUnsent, BytesSent: l.bytesSent, BytesReceived: l.bytesReceived, Err: l.lastErr(),
	}
	if l.conn != nil {
		s.Unsent = l.conn.unsent
	}
	return s
}

// lastErr is Trouble, but nil until something has gone wrong.
func (l *Link) lastErr() error {
	if l.trouble.Load() == &errNotTried {
		return nil
	}
	return l.Trouble()
}
