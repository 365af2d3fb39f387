package link

import (
	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// keptBuffers is the minimum of each channel's share for unconfirmed records.
const keptBuffers = 2

// keeper is the part of an outChan that keeps unbound records until they are
// confirmed. It copies them into a share of its own: slices of the output's
// buffers would let one slow consumer pin them all.
type keeper struct {
	keepShare *buffer.Share // nil unless the output reroutes
	kept      backlog
	keeping   *block // the buffer being filled
	keptTo    int
	full      bool
	told      wire.EventType // the last notice since it was given records
}

// reroutes reports whether losing a consumer is something the output survives.
func (o *Output) reroutes() bool {
	return o.cfg.Reroute && !o.bound && (o.policy != nil || !o.emitted)
}

// copies reports whether keeping s means copying it. A large record has its
// memory to itself, and a rerouted one has been copied before.
func (ch *outChan) copies(s *segment) bool {
	return ch.keepShare != nil && s.block.buf != nil && s.block.keeper == nil
}

// canKeep makes room for size bytes of s.
func (ch *outChan) canKeep(s *segment, size int) bool {
	n := ch.out.node
	if !ch.copies(s) || ch.keeping != nil && n.bufferSize-ch.keptTo >= size {
		return true
	}
	old := ch.keeping
	ch.keeping = nil
	old.release()
	if ch.keeping, ch.keptTo = n.pooled(ch.keepShare), 0; ch.keeping == nil {
		ch.full = true
		ch.notify(wire.EventWindowFull)
		return false
	}
	ch.keeping.keeper = ch
	return true
}

// keep notes s as unconfirmed, and returns the segment to send in its place.
func (ch *outChan) keep(s segment) segment {
	if ch.keepShare == nil {
		return s
	}
	if ch.copies(&s) {
		data := ch.keeping.bytes()[ch.keptTo:][:len(s.data)]
		ch.keptTo += copy(data, s.data)
		s.block.release()
		s.data, s.block = data, ch.keeping.retain()
	}
	s.block.retain()
	ch.kept.push(s)
	ch.told, ch.full = 0, false
	return s
}

func (ch *outChan) keptFreed() {
	if ch.full {
		ch.full = false
		ch.out.schedule()
	}
}

// forget drops the oldest n kept records.
func (ch *outChan) forget(n int) {
	q := &ch.kept
	if n > 0 && ch.told == wire.EventWindowFull {
		ch.told = 0
		ch.keptFreed() // to try again, and say so again if it is still full
	}
	for n > 0 && q.Len() > 0 {
		s := q.Front()
		if n < s.records {
			size := len(s.data)
			s.dropFirst(n)
			q.records, q.bytes = q.records-n, q.bytes-size+len(s.data)
			return
		}
		n -= s.records
		q.pop().block.release()
	}
}

// reroute puts the unconfirmed records back at the head of the unbound ones.
func (ch *outChan) reroute() {
	o := ch.out
	o.rerouted += uint64(ch.kept.records)
	o.shared.records += ch.kept.records
	o.shared.bytes += ch.kept.bytes
	for i := ch.kept.Len() - 1; i >= 0; i-- {
		s := *ch.kept.At(i)
		s.rerouted = true
		o.shared.PushFront(s)
	}
	ch.kept, ch.told = backlog{}, 0
}

// notify tells a consumer that has unconfirmed records why it gets no more.
func (ch *outChan) notify(why wire.EventType) {
	if ch.kept.records > 0 && ch.told != why && ch.state == open && !ch.endSent {
		ch.told = why
		ch.queue.push(segment{event: &wire.Event{Type: why}})
		ch.pump()
	}
}

// notifyKeepers notifies every channel, and reports whether any record is kept.
func (o *Output) notifyKeepers(why wire.EventType) (kept bool) {
	if !o.cfg.Reroute {
		return false
	}
	for _, ch := range o.allChannels() {
		ch.notify(why)
		kept = kept || ch.kept.records > 0
	}
	return kept
}

func (ch *outChan) stopKeeping() {
	if ch.keepShare == nil {
		return
	}
	ch.kept.drop()
	ch.keeping.release()
	ch.keeping = nil
	ch.keepShare.Close()
}
