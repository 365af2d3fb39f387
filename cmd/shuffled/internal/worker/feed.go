package worker

import (
	"context"
	"slices"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// A shortage is why a process is given no more records for now.
type shortage uint8

const (
	none     shortage = iota
	noRoom            // it has its prefetch
	noMemory          // it has MaxUnanswered
	noInput
	noPipe // its pipe has stayed full
)

// feed gives a process records until it exits or its input is to be closed.
func (a *acker) feed(ctx context.Context, t *attempt) error {
	for !t.gone() {
		short, err := a.supply(t)
		switch {
		case err != nil:
			return err
		case short == none:
			continue
		case short != noPipe && (t.quota == 0 || a.over()):
			return nil
		case short == noInput && a.owes() && a.allProducers(func(p int) bool { return a.saidLast[p] }):
			return nil
		}
		next, err := a.watch(t, short)
		if err != nil || next.flush {
			return err
		}
		if short != noPipe && !a.pause(ctx, t, short, next.look) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// supply writes up to a pipe's worth to a process: what is waiting in the queue,
// or else what the input has.
func (a *acker) supply(t *attempt) (short shortage, err error) {
	a.mu.Lock()
	waiting := len(a.queue) > a.given
	a.mu.Unlock()
	switch {
	case len(t.rest) > 0:
		t.rest = t.rest[t.write(t.rest, a.tick()):]
		if len(t.rest) > 0 {
			return noPipe, nil
		}
		return none, nil
	case t.quota == 0:
		return noRoom, nil
	case !waiting:
		if short, err = a.fill(); err != nil {
			return short, err
		}
	}
	data, all := a.give(t)
	if len(data) == 0 {
		return short, nil
	}
	left := len(data) - t.write(data, a.tick())
	if left > 0 {
		a.retract(t, left)
		return noPipe, nil
	}
	if !all {
		return none, nil
	}
	return short, nil
}

// give marks up to a pipe's worth of the queue as being with the process. It returns
// their bytes, and whether that is all of the queue.
func (a *acker) give(t *attempt) (data []byte, all bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	data = a.scratch
	if a.given < len(a.queue) {
		a.givenAt = time.Now()
	}
	for a.given < len(a.queue) && t.quota > 0 && len(data) < pipeSize {
		e := &a.queue[a.given]
		if e.alone && a.given > 0 {
			t.quota = 0
			break
		}
		if e.alone {
			t.quota = 1
		}
		switch {
		case len(data)+len(e.Data) <= pipeSize:
			data = append(data, e.Data...)
		case len(data) == 0:
			data = e.Data
		default:
			return data, false
		}
		a.given, t.quota = a.given+1, t.quota-1
	}
	return data, a.given == len(a.queue)
}

// retract undoes give for the records among the last so many bytes, which the pipe
// did not take. The rest of one that it took in part must follow.
func (a *acker) retract(t *attempt, left int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for begun := a.begun(left); a.given > begun; t.quota++ {
		a.given--
		left -= len(a.queue[a.given].Data)
	}
	if a.given > 0 {
		last := a.queue[a.given-1].Data
		t.rest = last[len(last)-left:]
	}
}

// pause waits for a reason to look again, and reports false if there will be none.
func (a *acker) pause(ctx context.Context, t *attempt, short shortage, limit time.Duration) bool {
	ready := a.ready
	if short != noInput {
		ready = nil
		a.meter.Wait()
		defer a.meter.Resume()
	}
	if short != noRoom {
		limit = min(limit, max(a.untilRetry(), time.Millisecond))
	}
	select {
	case <-ready:
	case <-a.after(limit):
	case <-a.answered:
		a.stalled.Store(false)
	case <-t.exited:
	case <-ctx.Done():
		return false
	}
	return true
}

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
