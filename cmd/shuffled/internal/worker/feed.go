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
		case short == noInput && a.noneRemain() && a.owes():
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
		if t.rest = t.rest[t.write(t.rest, a.tick()):]; len(t.rest) > 0 {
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
	if t.wroteAt = time.Now(); left > 0 {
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
	for a.given < len(a.queue) && t.quota > 0 && len(data) < pipeSize {
		e := &a.queue[a.given]
		if a.onLastTry(e) {
			if t.quota = 1; a.given > 0 {
				t.quota = 0
				break
			}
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
	a.mu.Unlock()

	a.fresh = a.fresh[:0]
	for len(a.fresh) < room && a.untilRetry() <= 0 {
		a.fresh, a.delayed = append(a.fresh, a.delayed[0].entry), a.delayed[1:]
	}
	if room > len(a.fresh) && memory > 0 {
		a.release()
	}
	return a.read(room, memory, pipeSize)
}

// read moves the input's records to fresh, until that has room records or they cost
// memory or most, and appends it to the queue.
func (a *acker) read(room, memory, most int) (short shortage, err error) {
	fresh, size, before := a.fresh, 0, a.delivered
	for size < most && short == none && err == nil {
		switch {
		case len(fresh) >= room:
			short = noRoom
		case size >= memory:
			short = noMemory
		case a.ended || !a.in.Next():
			if short = noInput; !a.dry() {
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
				delete(a.exhausted, e.producer)
			}
		}
	}
	if a.fresh = fresh[:0]; len(fresh) == 0 {
		return short, err
	}
	a.meter.Add(int(a.delivered - before))
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.queue) == 0 {
		a.heardAt = time.Now()
	}
	a.queue, a.size = append(a.queue, fresh...), a.size+size
	a.meter.Owes(len(a.queue))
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
		a.exhausted[producer] = true
	}
}

func (a *acker) noneRemain() bool {
	for i := range a.cfg.Producers {
		producer := a.cfg.FirstProducer + i
		if _, finished := a.finished.Load(producer); !finished && !a.exhausted[producer] && !a.ended {
			return false
		}
	}
	return true
}

// awaited reports whether a sender can do nothing but wait for answers that are
// owed here. Other senders may be idle for good, and so never fill a buffer. It
// needs mu.
func (a *acker) awaited() bool {
	return a.stalled.Load() || len(a.exhausted) > 0 && slices.ContainsFunc(a.queue, func(e entry) bool { return a.exhausted[e.producer] })
}
