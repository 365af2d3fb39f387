package worker

import (
	"context"
	"time"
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
