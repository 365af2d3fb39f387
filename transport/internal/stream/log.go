package stream

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
	"github.com/shuffled/shuffled/watermark"
)

const (
	// maxLog is the number of unacknowledged frames at which those that can coalesce
	// start to wait. Data waits at half of it.
	maxLog = 1 << 16
	// answersPerTrunk is how many frames that cannot wait an honest peer causes for a trunk.
	answersPerTrunk = 4
	// maxUnpinned bounds the copies that Unpin makes.
	maxUnpinned = 8 << 20
)

// An Entry is a frame, and a reference to its payload's memory.
type Entry struct {
	Frame wire.Frame
	Page  *memory.Page
	// Vital frames keep a closing node's link up through a break: without them a
	// producer would fail although all its records were delivered.
	Vital bool
}

// log is the part of a Link that keeps frames until they are acknowledged. The first
// is number acked, and the first written of them have gone to the present connection.
type log struct {
	entries    fifo.Queue[Entry]
	acked      uint64
	written    int
	highest    uint64        // one past the highest number that any connection was given
	queued     int           // bytes beyond written
	answers    int           // bytes in the payloads of a consumer's frames
	unpinned   int           // bytes copied since the log was last empty
	progressAt time.Duration // when the log last began or shrank

	gate    watermark.Gate
	stalled bool // the user has been told that there is no room
	lazy    work.Alarm
}

// State is what a link's user needs to know in order to send.
type State struct {
	Met bool // the peer has answered, now or before
	// Room is how many bytes of data may be sent; the last frame may go beyond it.
	// When it has been zero, the user hears of more.
	Room int
	// Congested is true if too many frames are unacknowledged for those that can wait.
	Congested bool
	// Sent frames have been numbered so far, and Acked of them received.
	Sent, Acked uint64
}

// Patience says how long frames may wait for others to share a system call: until there
// are so many bytes or records, and no longer than [work.Soon]. The zero value has none.
type Patience struct {
	Bytes, Records int
	// AskAck has the peer acknowledge at once, which frees the frames' memory.
	AskAck bool
	// Provoked says that the peer has caused frames which cannot wait. It is cut off if it lets
	// too many pile up.
	Provoked bool
}

// Ask returns the link's present state.
func (l *Link) Ask() State {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.state()
}

func (l *Link) state() State {
	s := State{Met: l.remembers != 0, Room: l.room(), Congested: l.length() >= maxLog}
	s.Sent, s.Acked = l.acked+uint64(l.entries.Len()), l.acked
	l.stalled = l.stalled || s.Room == 0
	return s
}

// room counts frames that no driver has taken as unsent, like those that a driver holds.
func (l *Link) room() int {
	c := l.conn
	if c == nil || !c.synced || !l.gate.Update(l.queued+c.unsent) || l.length() >= maxLog/2 {
		return 0
	}
	high, _ := l.gate.Marks()
	return high - l.queued - c.unsent
}

// ungate tells a user that has run out of room when there is more.
func (l *Link) ungate(w *work.List) {
	if l.stalled && l.room() > 0 {
		l.stalled = false
		w.Do((*roomNews)(l))
	}
}

type roomNews Link

func (l *roomNews) Run(w *work.List) { l.user.Hear(w, News{Kind: Room}) }

// A Carrier is what the two directions of a link's channels need of it. A [Link] is one, and a
// node has others for the channels that stay within it.
type Carrier interface {
	Name() string
	RTT() time.Duration
	Trouble() error
	Ask() State
	Send(w *work.List, entries []Entry, records int, p Patience) State
	Dial(w *work.List)
	Unpin(trunk uint32)
	Violate(w *work.List, err error)
}

// Send numbers the frames, which hold so many records, and takes over their references.
func (l *Link) Send(w *work.List, entries []Entry, records int, p Patience) State {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.entries.Len() == 0 {
		l.progressAt, l.unpinned = w.Now, 0
	}
	for i := range entries {
		l.entries.Push(entries[i])
		l.queued += entries[i].Frame.Weight()
		l.answers += entries[i].answer()
	}
	switch c := l.conn; {
	case l.gone.Load():
		l.drop()
	case p.Provoked && l.length() > maxLog+answersPerTrunk*l.user.Trunks():
		l.violate(w, fault.Errorf(fault.ErrLimit, "it leaves %d answers unacknowledged", l.length()))
	case c == nil:
		l.redial(w)
	case p.AskAck && l.entries.Len() > 0:
		c.askAck = true
		l.flushNow(w)
	case l.queued == 0:
	default:
		high, _ := l.gate.Marks()
		waiting := c.records.Add(int64(records))
		if waiting < int64(p.Records) && l.queued < min(p.Bytes, high-high/8) {
			l.flushSoon(w)
		} else {
			l.flushNow(w)
		}
	}
	return l.state()
}

// Unpin copies the payloads of a trunk that has been given up out of their subtask's
// memory, which a link that is down would otherwise keep for the reconnect window.
func (l *Link) Unpin(trunk uint32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for i := range l.entries.Len() {
		e := l.entries.At(i)
		if f := &e.Frame; f.Kind.HasRecords() && f.ID == trunk && l.unpinned < maxUnpinned {
			old := e.Page
			f.Payload, e.Page = memory.Copy(f.Payload)
			l.unpinned += len(f.Payload)
			old.Release()
		}
	}
}

func (l *Link) flushNow(w *work.List) {
	if c := l.conn; c != nil && !c.flushAsked {
		c.flushAsked = true
		w.DoLast((*flush)(c))
	}
}

type flush Conn

func (c *flush) Run(*work.List) { c.socket.Flush() }

func (l *Link) flushSoon(w *work.List) { l.lazy.Set(w, w.Now+work.Soon) }

func (l *Link) flushLate(w *work.List) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flushNow(w)
}

// acknowledge frees the frames that the peer has received.
func (l *Link) acknowledge(w *work.List, received uint64) error {
	c := l.conn
	if received < l.acked || received > l.highest || c.synced && received > l.acked+uint64(l.written) {
		return fault.Errorf(fault.ErrProtocol, "it acknowledges %d frames, after %d and with %d sent", received, l.acked, l.highest)
	}
	if received > l.acked {
		l.progressAt = w.Now
	}
	wasLong := l.length() >= maxLog/2
	for ; l.acked < received; l.acked++ {
		e := l.entries.Pop()
		if l.written > 0 {
			l.written--
		} else {
			l.queued -= e.Frame.Weight()
		}
		l.answers -= e.answer()
		e.Page.Release()
	}
	if !c.synced || wasLong || l.leaving {
		c.synced = true
		w.Do((*roomNews)(l))
		l.flushNow(w)
	}
	return nil
}

// length counts long answers as several frames, since a peer decides how many there are.
func (l *log) length() int { return l.entries.Len() + l.answers/128 }

func (e *Entry) answer() int {
	if e.Frame.Kind.FromConsumer() {
		return len(e.Frame.Payload)
	}
	return 0
}

// rewind makes the whole log unwritten.
func (l *log) rewind() {
	for ; l.written > 0; l.written-- {
		l.queued += l.entries.At(l.written - 1).Frame.Weight()
	}
}

func (l *log) drop() {
	for l.entries.Len() > 0 {
		l.entries.Pop().Page.Release()
	}
	l.written, l.queued, l.answers = 0, 0, 0
}

func (l *log) vital() bool {
	for i := range l.entries.Len() {
		if l.entries.At(i).Vital {
			return true
		}
	}
	return false
}
