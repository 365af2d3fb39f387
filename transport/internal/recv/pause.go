package recv

import (
	"errors"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// ErrProducerEnded is returned by Take when the one producer that is to be read has ended.
var ErrProducerEnded = errors.New("the producer has ended")

// anyProducer in Input.only lets all of them be read.
const anyProducer = -1

// Unread is what a consumer has left of its delivery: so many records, which take so many bytes if
// they are a run.
type Unread struct{ Records, Bytes int }

// Pause stops a producer's records and its credit. The unread records of the current delivery go
// back to the queue if any of them may be that producer's, and Pause then reports true.
func (in *Input) Pause(from fault.Endpoint, rest Unread) bool {
	w := in.lock()
	defer in.unlock(w)
	in.checkProducer(w, from)
	if in.over() {
		return true // they are dropped
	}
	if in.paused == nil {
		in.paused = map[fault.Endpoint]bool{}
	}
	in.paused[from] = true
	for ch := range in.channels {
		if ch.origin.From == from && ch.arrival != broken {
			ch.stops |= paused
			ch.update(w)
		}
	}
	in.retryLarge(w)
	if c := in.current.ch; c != nil && c.origin.From != from && c.stops&paused == 0 {
		return false
	}
	return in.putBack(w, rest)
}

// checkProducer fails the input if it is asked about a producer that it cannot have. An engine
// would otherwise get records that it believes are held back.
func (in *Input) checkProducer(w *work.List, from fault.Endpoint) {
	i, known := from.Subtask-in.cfg.FirstProducer, ""
	if in.over() || in.cfg.Elastic || in.uncounted() {
		return
	}
	if i >= 0 && i < len(in.producers) {
		ch := in.producers[i]
		if ch == nil || ch.origin.From == from {
			return
		}
		known = ": it has producer " + ch.origin.From.String()
	}
	for ch := range in.channels {
		if ch.origin.From == from { // it is joining or leaving
			return
		}
	}
	in.fail(w, fault.Errorf(fault.ErrInvalid, "the input cannot have producer %s%s", from, known), "")
}

// checkRequests looks at what the consumer asked for before the number of producers was known.
func (in *Input) checkRequests() error {
	highest := in.only
	for e := range in.paused {
		highest = max(highest, e.Subtask)
	}
	if highest < len(in.producers) {
		return nil
	}
	return fault.Errorf(fault.ErrInvalid, "the input cannot have producer %d: the exchange has %d", highest, in.total)
}

// checkPaused fails an input that was told to pause this producer's subtask on another node,
// before it could know better.
func (in *Input) checkPaused(w *work.List, from fault.Endpoint) {
	var wrong fault.Endpoint
	for e := range in.paused {
		if e.Subtask == from.Subtask && e != from && e.Node > wrong.Node {
			wrong = e
		}
	}
	if wrong.Node != "" {
		in.checkProducer(w, wrong)
	}
}

// Resume undoes Pause. Any goroutine may call it.
func (in *Input) Resume(from fault.Endpoint) {
	w := in.lock()
	defer in.unlock(w)
	delete(in.paused, from)
	for ch := range in.channels {
		if ch.origin.From == from && ch.stops&paused != 0 {
			ch.stops &^= paused
			ch.update(w)
			ch.resume(w)
		}
	}
	in.retryLarge(w)
}

// Only makes Take pass over all producers but one. Like Pause it reports whether it has put the
// unread records back.
func (in *Input) Only(subtask int, rest Unread) (putBack bool, err error) {
	w := in.lock()
	defer in.unlock(w)
	i := subtask - in.cfg.FirstProducer
	if in.cfg.Elastic || i < 0 || i >= len(in.producers) && !in.uncounted() {
		return false, fault.Errorf(fault.ErrInvalid, "producer %d is not one of the input's fixed producers", subtask)
	}
	in.only = subtask
	if ch := in.producer(subtask); ch != nil && !in.over() {
		ch.resume(w)
	}
	in.retryLarge(w)
	if c := in.current.ch; c != nil && !c.blocked() {
		return false, nil
	}
	return in.putBack(w, rest), nil
}

// All undoes Only.
func (in *Input) All() {
	w := in.lock()
	defer in.unlock(w)
	in.only = anyProducer
	for ch := range in.channels {
		ch.resume(w)
	}
	in.retryLarge(w)
}

func (in *Input) onlyIsOver() bool {
	if in.only == anyProducer {
		return false
	}
	ch := in.producer(in.only)
	return ch != nil && ch.stage != reading || ch == nil && !in.awaits(in.only) && !in.uncounted()
}

// putBack returns the rest of the current item to where it came from, and reports whether there
// was any.
func (in *Input) putBack(w *work.List, rest Unread) bool {
	c := &in.current
	if rest.Records == 0 || c.account == nil || in.over() {
		return false
	}
	it := c.split(rest)
	in.forgetRuns(uint64(rest.Records))
	if (it.aside || it.lent) && it.ch.arrival != broken { // the queue drops a broken channel's
		it.ch.reshelve(it)
		it.ch.update(w)
		it.ch.resume(w)
	} else {
		in.queue.PushFront(it)
		in.popped--
	}
	return true
}

// split takes the end off the item, with its part of the cost.
func (c *current) split(rest Unread) item {
	it := c.item
	it.records, it.codec = uint32(rest.Records), codec.None // it has been unpacked
	it.listed = nil
	c.records -= it.records
	if l := c.list; l != nil {
		it.list = c.account.newList()
		it.list.addFrom(l, l.places[c.records:])
		it.cost = it.list.cost()
		l.places, l.bytes = l.places[:c.records], l.bytes-it.list.bytes
	} else {
		read := len(c.data) - rest.Bytes
		c.data, it.data = c.data[:read], c.data[read:]
		it.cost = credit.Amount{Bytes: min(c.cost.Bytes, uint64(rest.Bytes)), Records: min(c.cost.Records, uint64(rest.Records))}
		it.page.Retain()
		c.passLoanOn()
	}
	c.cost = c.cost.Minus(it.cost)
	return it
}
