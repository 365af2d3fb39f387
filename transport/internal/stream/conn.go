package stream

import (
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

const (
	// maxBatch keeps a batch's slices within what one writev takes.
	maxBatch = 500
	// controlSlack is how far control frames may take the unsent bytes past the
	// high watermark. Beyond it they wait.
	controlSlack = 64 << 10
)

// A Socket is a driver's side of a connection. Its methods are called without a lock,
// from any goroutine, possibly before the driver has been given the Conn. They must
// not wait.
type Socket interface {
	// Flush asks the driver to call [Conn.Collect].
	Flush()
	// Close asks the driver to close the connection and call [Conn.Closed].
	Close()
}

// A Conn is the protocol's side of one connection. A driver has one reader,
// which calls Receive and at last Closed, and one writer at a time, which calls
// Collect, Encode and Written in turn.
type Conn struct {
	link     *Link
	socket   Socket
	interval time.Duration // between heartbeats
	since    time.Duration
	replayTo uint64 // the frames before this number met an earlier connection's gate

	records atomic.Int64 // that have entered the log since the last Collect

	// Guarded by the link's lock.
	synced         bool // the peer has said where to resume; only the reader sets it
	greeted        bool // and so has this side
	timed          bool // the round trip was measured on this connection
	flushAsked     bool
	unsent         int // taken by the driver and not yet by the kernel
	ackDue, askAck bool
	ackedTo        uint64
	unackedBytes   int
	ackAt          time.Duration
	echo           uint64
	echoAt         time.Duration
	answeredAt     time.Duration // when this side sent the last Ack that the peer has echoed
	probedAt       time.Duration // when another process last began to claim the peer's name
	saidGoodbye    bool

	// The writer's.
	batch      []Entry
	compresses bool
	encoder    wire.Encoder
	compressor codec.Compressor
	encoded    int

	// The reader's.
	decoder wire.Decoder
	frames  []wire.Frame
	partial partial
}

// Records returns about how many records the next batch has. Anyone may call it.
func (c *Conn) Records() int { return int(c.records.Load()) }

// Collect gathers the next batch of frames, and reports whether there is one.
// If so, the writer must call Written, whatever becomes of the connection.
func (c *Conn) Collect() bool {
	l := c.link
	l.mu.Lock()
	defer l.mu.Unlock()
	c.flushAsked = false
	c.records.Store(0)
	high, _ := l.gate.Marks()
	// The first Ack says where to resume, so it waits for an earlier connection's reader.
	if l.conn != c || !c.greeted && l.reader != nil && l.reader != c || c.unsent-high > l.cfg.BufferSize+controlSlack {
		return false
	}
	c.batch = append(c.batch, Entry{}) // room for an Ack, which goes first
	if c.synced {
		c.takeFromLog(high)
	}
	goodbye := l.leaving && c.synced && l.entries.Len() == 0 && !c.saidGoodbye
	if c.ackDue || c.askAck || c.ackedTo != l.received || goodbye {
		c.batch[0].Frame = c.ack(l.table.clock.Now())
		c.unsent += c.batch[0].Frame.Weight()
	} else if len(c.batch) == 1 {
		c.batch = c.batch[:0]
		return false
	}
	if goodbye {
		c.saidGoodbye = true
		c.batch = append(c.batch, Entry{Frame: wire.Frame{Kind: wire.KindGoodbye}})
	}
	return true
}

// takeFromLog moves frames into the batch. New data met the gate when it entered
// the log, so the high mark stops only the replay after a break.
func (c *Conn) takeFromLog(high int) {
	l := c.link
	for l.written < l.entries.Len() && len(c.batch) < maxBatch {
		e := l.entries.At(l.written)
		if replay := l.acked+uint64(l.written) < c.replayTo; replay && c.unsent >= high {
			break
		}
		weight := e.Frame.Weight()
		e.Page.Retain()
		c.batch = append(c.batch, *e)
		c.compresses = c.compresses || e.Frame.Codec != 0 && len(e.Frame.Payload) >= codec.MinSize
		c.unsent += weight
		l.queued -= weight
		l.written++
	}
	l.highest = max(l.highest, l.acked+uint64(l.written))
	l.peakUnsent = max(l.peakUnsent, c.unsent)
	if l.leaving && len(c.batch) > 1 {
		c.askAck = true
	}
}

func (c *Conn) ack(now time.Duration) wire.Frame {
	m := wire.Ack{Received: c.link.received, Time: uint64(now)}
	if c.echo != 0 {
		m.Echo, m.Delay = c.echo, uint64(now-c.echoAt)
	}
	var flags wire.Flags
	if c.askAck {
		flags = wire.FlagAckNow
	}
	c.greeted, c.ackDue, c.askAck, c.ackedTo, c.unackedBytes, c.ackAt, c.echo = true, false, false, m.Received, 0, now, 0
	return m.Frame(flags)
}

// Compresses reports whether Encode will run a codec, and so does not belong on
// an event loop.
func (c *Conn) Compresses() bool { return c.compresses }

// Encode returns the batch as bytes, valid until Written.
func (c *Conn) Encode() [][]byte {
	for i := range c.batch {
		f := &c.batch[i].Frame
		if f.Kind == 0 {
			continue
		}
		if packed := c.compressor.Compress(codec.ID(f.Codec), f.Payload); packed != nil {
			f.Payload = packed
		} else {
			f.Codec = 0
		}
		c.encoder.Add(f)
	}
	slices := c.encoder.Slices()
	for _, s := range slices {
		c.encoded += len(s)
	}
	return slices
}

// Written ends the batch, if there is one, and says how many bytes the driver
// still holds. While it holds any, it is asked to flush again shortly, and
// reports here first.
func (c *Conn) Written(unsent int) {
	c.encoder.Reset()
	for i := range c.batch {
		c.batch[i].Page.Release()
	}
	clear(c.batch)
	l := c.link
	w := l.table.clock.Begin()
	defer w.Finish()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.bytesSent += uint64(c.encoded)
	c.batch, c.compresses, c.encoded, c.unsent = c.batch[:0], false, 0, unsent
	if l.conn != c {
		return
	}
	l.ungate(w)
	if high, _ := l.gate.Marks(); c.synced && l.written < l.entries.Len() && unsent < high {
		l.flushNow(w)
	}
	if unsent > 0 {
		l.flushSoon(w)
	}
}

// Closed tells the protocol that the connection has ended.
func (c *Conn) Closed(err error) {
	c.partial.drop()
	l := c.link
	w := l.table.clock.Begin()
	defer w.Finish()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.conn == c {
		l.detach(w, err)
	}
}

func (c *Conn) heartbeat(w *work.List) {
	next := c.ackAt + c.interval
	if w.Now >= next {
		c.ackDue, next = true, w.Now+c.interval
		c.link.flushNow(w)
	}
	c.link.alarm.Set(w, next)
}
