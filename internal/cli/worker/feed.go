package worker

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// maxPoll is the longest time between two looks at a silent process.
const maxPoll = 250 * time.Millisecond

// A shortage is why a process is given no more records for now.
type shortage uint8

const (
	none     shortage = iota
	noRoom            // it has its prefetch
	noMemory          // it has MaxUnanswered
	noInput
)

// feed gives a process records until it exits or its input is to be closed.
func (a *acker) feed(ctx context.Context, p *process) error {
	var wroteAt time.Time
	for {
		short, err := a.fill()
		if err != nil {
			return err
		}
		if fresh := a.give(maxPrefetch); len(fresh) > 0 {
			if !a.write(p, fresh) {
				return nil
			}
			wroteAt = time.Now()
		}
		if a.ended {
			return nil
		}
		if short == none {
			continue
		}
		again, flush := a.watch(p, short, wroteAt)
		if flush {
			return nil
		}
		if !a.pause(ctx, p, short, again) {
			return ctx.Err()
		}
	}
}

// pause waits for a reason to look again, and reports false if there will be none.
func (a *acker) pause(ctx context.Context, p *process, short shortage, limit time.Duration) bool {
	ready := a.ready
	if short != noInput {
		ready = nil
		a.meter.Wait()
		defer a.meter.Resume()
	}
	var late <-chan time.Time
	if limit >= 0 {
		late = time.After(limit)
	}
	select {
	case <-ready:
	case <-late:
	case <-a.answered:
		a.stalled.Store(false)
	case <-p.exited:
		return false
	case <-ctx.Done():
		return false
	}
	return true
}

// fill takes up to a pipe's worth of records from the input. It asks for one only
// when there is room for it, which leaves the rest to other workers, and is how
// the transport learns this one's speed.
func (a *acker) fill() (short shortage, err error) {
	a.mu.Lock()
	room, memory := a.prefetch.limit()-len(a.queue), MaxUnanswered-a.size
	a.mu.Unlock()

	fresh, size := a.fresh[:0], 0
	for size < pipeSize && short == none && err == nil {
		switch {
		case size >= memory:
			short = noMemory
		case len(fresh) >= room:
			short = noRoom
		case a.ended || !a.in.Next():
			if short = noInput; !a.dry() {
				a.ended, err = true, a.in.Err()
			}
		case a.in.Event() != nil:
			a.note(a.in.Event(), a.in.Producer().Subtask)
		default:
			e := entry{producer: a.in.Producer().Subtask}
			if e.Record, err = protocol.ParseRecord(a.in.Record()); err == nil {
				e.Data = a.keep(e.Data)
				fresh, size = append(fresh, e), size+e.cost()
				delete(a.exhausted, e.producer)
			}
		}
	}
	if a.fresh = fresh; len(fresh) == 0 {
		return short, err
	}
	a.meter.Add(len(fresh))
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
		if _, finished := a.finished.Load(producer); !finished && !a.exhausted[producer] {
			return false
		}
	}
	return true
}

// awaited reports whether a sender can do nothing but wait for answers that are
// owed here. Other senders may be idle for good, and so never fill a buffer.
func (a *acker) awaited() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.stalled.Load() || len(a.exhausted) > 0 && slices.ContainsFunc(a.queue, func(e entry) bool { return a.exhausted[e.producer] })
}

// give marks up to n more records as being with the process, and returns them.
func (a *acker) give(n int) []entry {
	a.mu.Lock()
	defer a.mu.Unlock()
	fresh := a.queue[a.given:min(a.given+n, len(a.queue))]
	a.given += len(fresh)
	return fresh
}

// write reports false if the process has exited.
func (a *acker) write(p *process, entries []entry) bool {
	b := batcher{buf: a.scratch, write: func(data []byte) error {
		if !p.write(data) {
			return errUnread
		}
		return nil
	}}
	for i := range entries {
		if b.add(entries[i].Data) != nil {
			return false
		}
	}
	return b.flush() == nil
}

// watch deals with a process that owes answers and can be given no more. It
// returns when to look again, if ever, or that its input is to be closed.
func (a *acker) watch(p *process, short shortage, wroteAt time.Time) (again time.Duration, flush bool) {
	a.mu.Lock()
	owed, delivering, silent := len(a.queue), a.delivering, time.Since(a.heardAt)
	known := a.prefetch
	a.mu.Unlock()
	patience := known.patience()

	if owed == 0 {
		return -1, false // an answer that came just now has left a signal
	}
	if short == noInput && a.noneRemain() {
		return 0, true
	}
	quiet := min(silent, time.Since(wroteAt))
	again = min(max(patience-quiet, quiet/4, time.Millisecond), maxPoll)
	if quiet < min(patience, maxPoll) || delivering || p.unread() > 0 {
		return again, false
	}
	if short == noRoom && a.cfg.Prefetch == 0 && quiet >= patience {
		a.mu.Lock()
		defer a.mu.Unlock()
		a.prefetch.grow()
		return 0, false
	}
	if silent >= known.warnAfter() && !a.warned {
		a.warned = true
		a.sink.Warn(fmt.Sprintf("it has read its input, and owes %s after %v. Unless it is that slow, it is buffering its output: "+
			"make it flush each line, as with sed -u, python -u or stdbuf -oL", english.Plural(owed, "answer", ""), silent.Round(time.Second)))
	}
	stuck := short == noMemory || short == noRoom && a.cfg.Prefetch > 0 || short == noInput && a.awaited()
	a.forced = stuck && a.cfg.Unbound && quiet >= known.flushAfter()
	return again, a.forced
}
