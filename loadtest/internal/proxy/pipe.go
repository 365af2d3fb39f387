package proxy

import (
	"errors"
	"io"
	"net"
	"sync/atomic"
	"time"
)

const (
	blockSize = 128 << 10
	// maxHeld and maxParcels bound one direction of one connection. At a
	// one-way delay of 50 ms they allow 670 MB and 160,000 reads a second.
	maxHeld    = 32 << 20
	maxParcels = 8192
)

// parcel is the result of one read, on its way.
type parcel struct {
	data []byte
	end  error // why the stream ended, if it did; there is no data then
	due  time.Time
}

// pipe carries one direction of a connection. One goroutine runs read and
// another deliver; they share only the channels and the atomics.
type pipe struct {
	conn     *connection
	lane     *lane
	from, to net.Conn

	parcels  chan parcel
	progress chan struct{}             // wakes read after a delivery
	held     atomic.Int64              // bytes that deliver has yet to finish with
	writing  atomic.Pointer[time.Time] // when the parcel being written was due
	unwanted atomic.Bool               // a write failed: the far side is gone
}

func newPipe(c *connection, d Direction, from, to net.Conn) *pipe {
	return &pipe{
		conn: c, lane: &c.link.lanes[d], from: from, to: to,
		parcels: make(chan parcel, maxParcels), progress: make(chan struct{}, 1),
	}
}

func (p *pipe) read() {
	defer close(p.parcels)
	var block []byte // parcels are cut from its front, so small reads stay small
	var left time.Time
	for p.awaitRoom() && p.await(left.Add(-queueTime)) {
		if len(block) < blockSize/8 {
			block = make([]byte, blockSize)
		}
		n, err := p.from.Read(block[:min(len(block), p.conn.link.now().readSize())])
		data, f := block[:n], p.conn.link.now().Faults
		if n > 0 && p.lane.takeFlip() {
			data[n/2] ^= 0xff
			p.conn.link.flipped.Add(1)
		}
		switch {
		case n == 0:
		case f.Delay == 0 && f.Bandwidth == 0 && !f.Stall && p.held.Load() == 0:
			p.write(data) // nothing to wait for and nothing to overtake
		default:
			block, left = block[n:], p.lane.book(n, f.Bandwidth)
			p.hold(n)
			p.send(parcel{data: data, due: left.Add(f.Delay)})
		}
		if err != nil {
			p.send(parcel{end: err, due: time.Now().Add(f.Delay)})
			return
		}
	}
}

func (p *pipe) send(next parcel) {
	select {
	case p.parcels <- next:
	case <-p.conn.broken:
	}
}

func (p *pipe) deliver() {
	for next := range p.parcels {
		if !p.await(next.due) {
			return
		}
		if next.end != nil {
			p.finish(next.end)
			return
		}
		p.writing.Store(&next.due)
		p.write(next.data)
		p.writing.Store(nil)
		p.hold(-len(next.data))
		select {
		case p.progress <- struct{}{}:
		default:
		}
	}
}

// write puts off the reset after a failure, so that what the far side sent
// before it went can still arrive.
func (p *pipe) write(data []byte) {
	if p.conn.discards(p.conn.link.now().Faults) {
		p.conn.link.discarded.Add(int64(len(data)))
		return
	}
	n, err := p.to.Write(data)
	p.lane.delivered.Add(int64(n))
	if err != nil && !p.unwanted.Swap(true) {
		time.AfterFunc(p.conn.link.now().Delay+queueTime, p.conn.reset)
	}
}

// finish passes on the end of the stream as it came: a close or a reset.
func (p *pipe) finish(cause error) {
	if p.conn.discards(p.conn.link.now().Faults) {
		return
	}
	half, ok := p.to.(interface{ CloseWrite() error })
	if !ok || !errors.Is(cause, io.EOF) || half.CloseWrite() != nil {
		p.conn.reset()
	}
}

func (p *pipe) hold(n int) {
	p.held.Add(int64(n))
	p.conn.link.held.Add(int64(n))
}

// awaitRoom waits while the pipe is full, or its receiver is not reading: a
// link holds what is in flight, and is no place to store more. It returns
// false if the connection broke.
func (p *pipe) awaitRoom() bool {
	for {
		due := p.writing.Load()
		if p.held.Load() <= maxHeld-blockSize && (due == nil || time.Since(*due) < queueTime) {
			return true
		}
		select {
		case <-p.progress:
		case <-p.conn.broken:
			return false
		}
	}
}

// await waits until t has passed and the link is not stalled. It returns
// false if the connection broke.
func (p *pipe) await(t time.Time) bool {
	for {
		s := p.conn.link.now()
		var timer <-chan time.Time
		if !s.Stall {
			wait := time.Until(t)
			if wait <= 0 {
				return true
			}
			timer = time.After(wait)
		}
		select {
		case <-timer:
		case <-s.replaced:
		case <-p.conn.broken:
			return false
		}
	}
}
