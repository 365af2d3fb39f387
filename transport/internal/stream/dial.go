package stream

import (
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	minBackoff = 2 * time.Millisecond
	maxBackoff = time.Second
)

// ErrRefused in the error of a dial means that nothing listens there.
var ErrRefused = errors.New("connection refused")

// dialer is the part of a Link that gets it a connection.
type dialer struct {
	dial     *Dial
	dialAt   time.Duration
	attempts int
}

// A Dial is one attempt to connect. The host connects, sends Hello and reads the
// reply. It ends the attempt with either Complete or Fail.
type Dial struct {
	link      *Link
	helloSent bool
}

// Peer returns the name of the node to connect to.
func (d *Dial) Peer() string { return d.link.name }

// Run starts the attempt.
func (d *Dial) Run(*work.List) { d.link.table.host.Dial(d) }

// Hello returns the message to send, or an error if the attempt has become
// pointless.
func (d *Dial) Hello() (wire.Hello, error) {
	l := d.link
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.gone.Load() || l.conn != nil {
		return wire.Hello{}, errReplaced
	}
	d.helloSent = true
	return l.hello(), nil
}

// Complete takes the reply. It returns nil if the connection is of no use, and
// the host then closes it.
func (d *Dial) Complete(reply wire.Hello, s Socket) *Conn {
	l := d.link
	w := l.table.clock.Begin()
	defer w.Finish()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dial = nil
	switch mismatch := l.cfg.check(reply); {
	case l.gone.Load():
	case reply.From != l.name:
		l.dialFailed(w, fault.Errorf(fault.ErrMismatch, "the address of node %q belongs to node %q", l.name, reply.From))
	case l.remembers != 0 && reply.Incarnation != l.remembers:
		l.restarted(w)
	case reply.Status == wire.StatusRefused:
		l.dialFailed(w, fault.Errorf(fault.ErrMismatch, "node %q refuses: %s", l.name, reply.Reason))
	case mismatch != nil:
		l.dialFailed(w, fault.Errorf(fault.ErrMismatch, "%v", mismatch))
	case reply.Status != wire.StatusOK || reply.Remembers != l.incarnation:
		l.dialFailed(w, fmt.Errorf("node %q says: %s", l.name, reply.Reason))
	default:
		return l.attach(w, reply, s)
	}
	return nil
}

// Fail ends the attempt. An error that wraps [fault.ErrMismatch] is one that trying
// again will not mend.
func (d *Dial) Fail(err error) {
	l := d.link
	w := l.table.clock.Begin()
	defer w.Finish()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.dial = nil
	if !l.gone.Load() {
		l.dialFailed(w, err)
	}
}

func (l *Link) dialFailed(w *work.List, err error) {
	if l.conn != nil {
		return
	}
	if !errors.Is(err, errReplaced) {
		l.trouble.Store(&err)
	}
	l.backOff(w)
	switch {
	case errors.Is(err, ErrRefused) && l.leaving:
		l.end(w, News{Kind: Over, Err: fault.ErrNodeClosed})
	case errors.Is(err, ErrRefused):
		l.doubt(w)
	case errors.Is(err, fault.ErrMismatch) && l.remembers == 0:
		l.cfg.Logger.Warn("peer does not fit", "peer", l.name, "cause", err)
		l.wakeWatchers(w)
		l.tell(w, News{Kind: Misfit, Err: err})
	}
}

// backOff sets the time of the next dial: at once after a connection that
// worked, and then twice as long each time, with jitter.
func (l *Link) backOff(w *work.List) {
	l.dialAt = w.Now + l.table.pause(l.attempts)
	l.attempts++
	l.redial(w)
}

func (t *Table) pause(attempts int) time.Duration {
	if attempts == 0 {
		return 0
	}
	limit := min(minBackoff<<min(attempts, 16), maxBackoff)
	return limit/2 + time.Duration(t.host.Random()%uint64(limit/2))
}

// Dial skips the wait before the next attempt, as for a new channel.
func (l *Link) Dial(w *work.List) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.gone.Load() { // or its successor may be reading these
		l.dialAt, l.attempts = w.Now, min(l.attempts, 1)
		l.redial(w)
	}
}

// Moved forgets what went wrong at the peer's last address, and dials.
func (l *Link) Moved(w *work.List) {
	l.mu.Lock()
	if l.conn == nil && !l.gone.Load() {
		l.trouble.Store(&errNotTried)
	}
	l.mu.Unlock()
	l.Dial(w)
}

func (l *Link) redial(w *work.List) {
	switch {
	case l.gone.Load() || l.conn != nil || l.dial != nil || !l.needed():
	case w.Now < l.dialAt:
		l.alarm.Set(w, l.dialAt)
	default:
		l.dial = &Dial{link: l}
		w.Do(l.dial)
	}
}
