package link

import "github.com/shuffled/shuffled/internal/core/wire"

// Sync returns ErrWouldBlock until every record so far has been confirmed.
func (o *Output) Sync() error {
	n := o.node
	n.lock()
	defer n.unlock()
	o.harvestAll()
	n.hurry(false)
	n.settle()
	if o.err != nil {
		return o.failure()
	}
	if o.syncing = o.confirmed < o.written; o.syncing {
		for _, ch := range o.allChannels() {
			ch.pump()
		}
		o.schedule()
		return ErrWouldBlock
	}
	return nil
}

// Err returns why the output has failed, or nil.
func (o *Output) Err() error {
	o.node.lock()
	defer o.node.unlock()
	if o.err == nil {
		return nil
	}
	return o.failure()
}

// Finish ends the output. It returns ErrWouldBlock until every record has been
// confirmed and every end acknowledged.
func (o *Output) Finish() error {
	n := o.node
	n.lock()
	defer n.unlock()
	if o.err == nil && !o.finishing {
		o.finishing = true
		o.sealAll()
		n.hurry(false)
		o.schedule()
		n.settle()
	}
	switch {
	case o.err != nil:
		return o.failure()
	case o.done:
		return nil
	}
	return ErrWouldBlock
}

// Abort fails the output unless it has finished. Any goroutine may call it.
func (o *Output) Abort(err error) {
	o.node.lock()
	defer o.node.unlock()
	if !o.done {
		o.fail(err, "")
	}
}

// Close aborts the output unless it has finished, and frees the memory that only
// the producer can let go of.
func (o *Output) Close() {
	o.node.lock()
	defer o.node.unlock()
	if !o.done {
		o.fail(errorf(ErrClosed, "the output was closed before it finished"), "")
	}
	o.sealAll()
}

// failure returns the error with the records that were published since.
func (o *Output) failure() error {
	o.harvestAll()
	return &Failure{Peer: o.err.Peer, Unconfirmed: o.written - o.confirmed, Err: o.err.Err}
}

// fail stops the output and tells its consumers. The open chunks stay, since the
// producer may be writing to them.
func (o *Output) fail(err error, peer string) {
	if o.err != nil {
		return
	}
	o.err = &Failure{Peer: peer, Err: err}
	o.Eager.Store(true)
	o.shared.drop()
	o.abandon(err)
	o.share.Close()
	o.wake()
}

// abandon cancels the channels that are left and forgets the output.
func (o *Output) abandon(err error) {
	for _, ch := range o.allChannels() {
		if ch.state != closed {
			ch.cancel(err)
		}
		ch.queue.drop()
		ch.stopKeeping()
	}
	n, k := o.node, key{o.cfg.Exchange, o.cfg.Subtask}
	if n.outputFor[k] == o {
		delete(n.outputFor, k)
	}
	n.outputs = remove(n.outputs, o)
}

// wrapUp ends the channels once no record could still need them, and completes
// the output once they have ended.
func (o *Output) wrapUp() {
	if !o.ended {
		if o.shared.Len() > 0 || o.notifyKeepers(wire.EventDrained) {
			return
		}
		o.ended = true
		for _, ch := range o.channels {
			ch.end()
		}
	}
	absent := 0
	for _, group := range [][]*outChan{o.channels, o.retiring} {
		for _, ch := range group {
			switch {
			case ch.state == closed:
			case ch.absent():
				absent++
			default:
				return
			}
		}
	}
	if !o.done {
		o.done = true
		o.share.Close()
		for _, ch := range o.allChannels() {
			ch.stopKeeping()
		}
		o.wake()
	}
	// Channels to absent consumers linger, to tell a latecomer that it is over.
	if absent == 0 {
		o.abandon(nil)
	}
}
