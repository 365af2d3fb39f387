package send

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

var errClosed = fault.Errorf(fault.ErrClosed, "the output was closed before it finished")

// Sync returns ErrWouldBlock until every record so far has been confirmed.
func (o *Output) Sync() error {
	w := o.lock()
	defer o.unlock(w)
	o.harvestAll(w)
	if o.err != nil {
		return o.failure(w)
	}
	if o.synced() {
		o.syncing = false
		return nil
	}
	if !o.syncing {
		o.syncing = true
		for _, t := range o.trunks {
			t.want(w, toWatch)
		}
	}
	o.hurry(w, false)
	o.advance(w)
	return fault.ErrWouldBlock
}

func (o *Output) synced() bool { return o.queued.Records+o.unconfirmed == 0 }

// Err returns why the output has failed, or nil.
func (o *Output) Err() error {
	if !o.failed.Load() {
		return nil
	}
	w := o.lock()
	defer o.unlock(w)
	return o.failure(w)
}

// Finish ends the output. It returns ErrWouldBlock until every record has been confirmed and
// every end acknowledged.
func (o *Output) Finish() error {
	w := o.lock()
	defer o.unlock(w)
	if o.err == nil && o.phase == writing {
		o.phase = finishing
		o.hurry(w, false)
		o.sealAll(w)
		o.advance(w)
		o.pause(w)
	}
	switch {
	case o.err != nil:
		return o.failure(w)
	case o.phase == done:
		return nil
	}
	return fault.ErrWouldBlock
}

// Abort fails the output unless it has finished. Any goroutine may call it.
func (o *Output) Abort(err error) {
	w := o.lock()
	defer o.unlock(w)
	o.fail(w, err, "")
}

// Dismiss is Abort, and also gives up the channels that a finished output has left open for
// latecomers.
func (o *Output) Dismiss(err error) {
	w := o.lock()
	defer o.unlock(w)
	o.fail(w, err, "")
	if o.phase == done {
		o.abandon(w, err)
	}
}

// Close aborts the output unless it has finished, and frees the memory that only the producer
// can let go of.
func (o *Output) Close() {
	w := o.lock()
	defer o.unlock(w)
	o.fail(w, errClosed, "")
	o.sealAll(w)
	o.pending.Release()
	o.pending = nil
}

// failure returns the error with the records that were published since.
func (o *Output) failure(w *work.List) error {
	o.harvestAll(w)
	return &fault.Failure{Peer: o.err.Peer, Unconfirmed: o.written - o.confirmed - o.dropped, Err: o.err.Err}
}

// fail stops the output and tells its consumers. The open chunks stay, since the producer may
// be writing to them.
func (o *Output) fail(w *work.List, err error, peer string) {
	if o.err == nil && o.phase != done {
		o.err = &fault.Failure{Peer: peer, Err: err}
		o.stop(w)
	}
}

func (o *Output) stop(w *work.List) {
	o.failed.Store(true)
	o.cfg.Table.Eager.Store(true)
	if unbound := o.anyLane.into; unbound != nil {
		unbound.Drop()
	}
	o.abandon(w, o.err.Err)
	o.free(w)
}

func (o *Output) free(w *work.List) {
	for _, ch := range o.channels {
		ch.stopKeeping()
	}
	o.setPaced(false)
	o.arena.Close()
	o.wake(w)
	o.tend(w)
}

// abandon cancels the channels that are left, and lets the node forget the output.
func (o *Output) abandon(w *work.List, err error) {
	var why *wire.Abort
	for _, t := range o.trunks {
		for i := range t.channels {
			ch := &t.channels[i]
			ch.stopKeeping()
			if ch.state != closed {
				if why == nil {
					why = fault.Message(err)
				}
				ch.cancel(w, why)
				ch.close(w)
			}
		}
	}
	if o.gone != nil {
		o.sweeper.Drop(w)
		o.patience.Drop(w)
		if u, ok := o.route.(*unbound); ok {
			u.grace.Drop(w)
		}
		w.Do(o.gone)
		o.gone = nil
	}
}

// wrapUp ends the channels once no record could still need them, and completes the output
// once they have ended.
func (o *Output) wrapUp(w *work.List) {
	if o.phase == finishing {
		if !o.route.drained(w) {
			return
		}
		o.phase = ended
		for _, ch := range o.channels {
			ch.ending = max(ch.ending, endQueued)
		}
		o.broadcast(w, queue.Segment{Kind: queue.End})
	}
	if o.phase == ended && (o.live == 0 || o.live == o.opening && o.allAbsent(w)) {
		o.phase = done
		o.finished.Store(true)
		// Channels to absent consumers linger, to tell a latecomer that it is over.
		for _, t := range o.trunks {
			for ch := range t.sided {
				ch.stopKeeping()
				ch.Attend(w)
			}
			t.post(w)
		}
		o.free(w)
	}
	if o.phase == done && o.live == 0 {
		o.abandon(w, nil)
	}
}

func (o *Output) allAbsent(w *work.List) bool {
	for _, t := range o.trunks {
		for i := range t.channels {
			if ch := &t.channels[i]; ch.state != closed && !o.route.absent(w, ch) {
				return false
			}
		}
	}
	return true
}
