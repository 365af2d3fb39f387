package link

import (
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/internal/core/codec"
	"github.com/shuffled/shuffled/internal/core/wire"
)

const (
	// maxBatch keeps a batch's slices within what one writev takes.
	maxBatch = 500
	// controlSlack is how far control frames may take the unsent bytes past the
	// high watermark. Beyond it they wait, and coalesce.
	controlSlack = 64 << 10
)

// A Socket is a driver's side of a connection. Its methods are called without
// the node's lock, from any goroutine, possibly before the driver has been given
// the Conn. They must not wait.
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
	peer     *peer
	socket   Socket
	interval time.Duration // between heartbeats
	replayTo uint64        // the frames before this number met an earlier connection's gate

	records atomic.Int64 // that have entered the log since the last Collect

	// Guarded by the node's lock.
	synced         bool // the peer has said where to resume
	timed          bool // peer.rtt was measured on this connection
	flushAsked     bool
	unsent         int // taken by the driver and not yet by the kernel
	ackDue, askAck bool
	ackedTo        uint64
	unackedBytes   int
	ackAt          time.Duration
	echo           uint64
	echoAt         time.Duration
	saidGoodbye    bool

	// The writer's.
	batch      []entry
	compresses bool
	encoder    wire.Encoder
	compressor codec.Compressor
	encoded    int

	// The reader's.
	decoder  wire.Decoder
	arriving arrival
}

// Records returns about how many records the next batch has. Anyone may call it.
func (c *Conn) Records() int { return int(c.records.Load()) }

// Collect gathers the next batch of frames, and reports whether there is one.
// If so, the writer must call Written, whatever becomes of the connection.
func (c *Conn) Collect() bool {
	p, n := c.peer, c.peer.node
	n.lock()
	defer n.unlock()
	c.flushAsked = false
	c.records.Store(0)
	if p.conn != c {
		return false
	}
	high, _ := p.gate.Marks()
	if c.unsent > high+n.bufferSize+controlSlack {
		return false
	}
	c.batch = append(c.batch, entry{}) // room for an Ack, which goes first
	if c.synced {
		if p.log.Len() < maxLog {
			p.coalesce()
		}
		c.takeFromLog(high)
	}
	goodbye := n.closing && c.synced && p.log.Len() == 0 && !c.saidGoodbye
	if c.ackDue || c.askAck || c.ackedTo != p.received || goodbye {
		c.batch[0].frame = c.ack()
		c.unsent += c.batch[0].frame.Weight()
	} else if len(c.batch) == 1 {
		c.batch = c.batch[:0]
		return false
	}
	if goodbye {
		c.saidGoodbye = true
		c.batch = append(c.batch, entry{frame: wire.Frame{Kind: wire.KindGoodbye}})
	}
	return true
}

// takeFromLog moves frames into the batch. New data met the gate when it entered
// the log, so the high mark stops only the replay after a break.
func (c *Conn) takeFromLog(high int) {
	p := c.peer
	for p.written < p.log.Len() && len(c.batch) < maxBatch {
		e := p.log.At(p.written)
		replay := p.acked+uint64(p.written) < c.replayTo
		if replay && c.unsent >= high {
			break
		}
		weight := e.frame.Weight()
		c.batch = append(c.batch, entry{e.frame, e.block.retain()})
		c.compresses = c.compresses || e.frame.Codec != 0 && len(e.frame.Payload) >= codec.MinSize
		c.unsent += weight
		p.queued -= weight
		p.written++
	}
	p.highest = max(p.highest, p.acked+uint64(p.written))
	p.peakUnsent = max(p.peakUnsent, c.unsent)
	if p.node.closing && len(c.batch) > 1 {
		c.askAck = true
	}
}

func (c *Conn) ack() wire.Frame {
	now := c.peer.node.now
	m := wire.Ack{Received: c.peer.received, Time: uint64(now)}
	if c.echo != 0 {
		m.Echo, m.Delay = c.echo, uint64(now-c.echoAt)
	}
	var flags wire.Flags
	if c.askAck {
		flags = wire.FlagAckNow
	}
	c.ackDue, c.askAck, c.ackedTo, c.unackedBytes, c.ackAt, c.echo = false, false, m.Received, 0, now, 0
	return m.Frame(flags)
}

// Compresses reports whether Encode will run a codec, and so does not belong on
// an event loop.
func (c *Conn) Compresses() bool { return c.compresses }

// Encode returns the batch as bytes, valid until Written.
func (c *Conn) Encode() [][]byte {
	for i := range c.batch {
		f := &c.batch[i].frame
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
	p, n := c.peer, c.peer.node
	c.encoder.Reset()
	n.lock()
	defer n.unlock()
	for i := range c.batch {
		c.batch[i].block.release()
	}
	clear(c.batch)
	p.bytesSent += uint64(c.encoded)
	c.batch, c.compresses, c.encoded, c.unsent = c.batch[:0], false, 0, unsent
	if p.conn != c {
		return
	}
	p.ungate()
	if high, _ := p.gate.Marks(); c.synced && p.written < p.log.Len() && unsent < high {
		p.flushNow()
	}
	if unsent > 0 {
		p.flushSoon()
	}
}

// Closed tells the protocol that the connection has ended.
func (c *Conn) Closed(err error) {
	n := c.peer.node
	n.lock()
	defer n.unlock()
	c.arriving.block.release()
	c.arriving = arrival{}
	if c.peer.conn == c {
		c.peer.detach(err)
	}
}

func (c *Conn) heartbeat() {
	n := c.peer.node
	next := c.ackAt + c.interval
	if n.now >= next {
		c.ackDue, next = true, n.now+c.interval
		c.peer.flushNow()
	}
	n.choresBy(next)
}
