package worker

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// fill adds up to a pipe's worth of records to the queue: retries that are due, and
// then the input's. It asks for one only when there is room for it, which leaves the
// rest to other workers, and is how the transport learns this one's speed.
func (a *acker) fill() (short shortage, err error) {
	a.mu.Lock()
	room, memory := a.prefetch.room(len(a.queue)), MaxUnanswered-a.size
	if memory <= 0 && a.awaitsBatch() {
		memory = 1 // which lets in one more record
	}
	a.mu.Unlock()

	a.fresh = a.fresh[:0]
	for len(a.fresh) < room && a.untilRetry() <= 0 {
		a.fresh, a.delayed = append(a.fresh, a.delayed[0].entry), a.delayed[1:]
	}
	if room > len(a.fresh) && memory > 0 {
		a.release()
	}
	short, err = a.read(room, memory, pipeSize)
	if short == noMemory && memory > 0 {
		short = none // the next look tells whether a batch is complete
	}
	return short, err
}

// read moves the input's records to fresh, until that has room records or they cost
// memory or most, and appends it to the queue.
func (a *acker) read(room, memory, most int) (short shortage, err error) {
	fresh, size := a.fresh, 0
	for size < most && short == none && err == nil {
		switch {
		case len(fresh) >= room:
			short = noRoom
		case size >= memory:
			short = noMemory
		case a.ended || !a.in.Next():
			short = noInput
			if !a.dry() {
				a.ended, err = true, a.in.Err()
			}
		case a.in.Event() != nil:
			a.note(a.in.Event(), a.in.Producer().Subtask)
		default:
			e := entry{producer: a.in.Producer().Subtask, at: a.delivered}
			if e.Record, err = protocol.ParseRecord(a.in.Record()); err == nil {
				e.Data = a.keep(e.Data)
				fresh, size = append(fresh, e), size+e.cost()
				a.delivered++
				if a.saidLast[e.producer] {
					a.saidLast[e.producer] = false
				}
			}
		}
	}
	a.fresh = fresh[:0]
	if len(fresh) == 0 {
		return short, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.owed() == 0 {
		a.heardAt = time.Now()
	}
	a.queue, a.size = append(a.queue, fresh...), a.size+size
	a.meter.Owes(a.owed())
	return short, err
}

// keep copies a record, since a crash may call for it after the input has let go.
func (a *acker) keep(data []byte) []byte {
	if len(data) > cap(a.arena)-len(a.arena) {
		a.arena = make([]byte, 0, max(len(data), pipeSize))
	}
	a.arena = append(a.arena, data...)
	return a.arena[len(a.arena)-len(data):]
}

func (a *acker) note(e *transport.Event, producer int) {
	switch {
	case e.Kind == transport.EventWindowFull:
		a.Stalled()
	case e.Kind == transport.EventDrained, e.Kind == transport.EventCustom && e.Value == protocol.Last:
		a.saidLast[producer] = true
	}
}

func (a *acker) allProducers(holds func(producer int) bool) bool {
	for i := range a.cfg.Producers {
		if !holds(a.cfg.FirstProducer + i) {
			return false
		}
	}
	return true
}

// hasFinished reports whether a producer has no more records but those that it takes
// from other workers.
func (a *acker) hasFinished(producer int) bool {
	_, said := a.saidLast[producer]
	_, told := a.finished.Load(producer)
	return said || told
}

// awaited reports whether a sender can do nothing but wait for answers that are
// owed here. Other senders may be idle for good, and so never fill a buffer. It
// needs mu.
func (a *acker) awaited() bool {
	return a.stalled.Load() || slices.ContainsFunc(a.queue, func(e entry) bool { return a.hasFinished(e.producer) })
}
