package sim

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// confirming is when a consumer confirms its records.
type confirming uint8

const (
	byReading confirming = iota
	byTimer              // some time after it has read them
	whenTold             // only when it hears that nothing else will come
)

// holding is how long a consumer keeps frames past the next Take.
type holding uint8

const (
	never holding = iota
	forAWhile
	forLong   // past the time at which unread records are moved out of the slabs
	untilNext // it looks one frame ahead
)

// longHeld is how many of its first records a consumer holds for long.
const longHeld = 1000

// habits are how a consumer behaves.
type habits struct {
	cost     time.Duration // of a record
	events   bool
	confirms confirming
	holds    holding
	pauses   bool // pauses a producer now and then, even within a frame
	shuns    bool // keeps the first producer paused until the others have ended
	backsUp  bool // takes only barriers now and then, as if its output were not available
	stopAt   int  // stops for a good while after so many records, if not zero
	leaveAt  int  // after so many records, if not zero
}

// A consumer drives an input the way that package transport does.
type consumer struct {
	task
	habits
	follows  *consumer // an earlier one of its index, which must end first
	replaced bool

	in       *recv.Input
	frame    recv.Delivery
	previous func() // releases the frame before this one
	tempted  int
	floor    atomic.Int64
	backedUp time.Duration // until when
	leaving  bool
	gated    bool
	gate     *handover // what it waits for while gated

	observations
}

// A handover is a rescale at a barrier.
type handover struct{ before []*consumer }

func (x *exchange) addConsumer(m *machine, index int, h habits) *consumer {
	c := &consumer{habits: h}
	c.init(x, m, "consumer", index, c.work)
	c.eventTime = noTime
	x.consumers = append(x.consumers, c)
	return c
}

func (c *consumer) open() (err error) {
	cfg := recv.Config{
		Exchange: c.x.name, Subtask: c.index, Elastic: c.x.elastic, Ends: c.x.elastic,
		Events: c.events, DeferConfirm: c.confirms != byReading, Ready: c.ready, Floor: &c.floor,
	}
	if !cfg.Elastic {
		cfg.Producers = len(c.x.producers)
	}
	c.unbook()
	c.w.tracef("%s opens", c)
	if c.in, err = c.m.node.OpenInput(cfg, c.m.cfg.Pool); err == nil && c.leaving {
		c.in.Leave()
	}
	return err
}

func (c *consumer) work() {
	if c.in == nil {
		if err := c.open(); err != nil {
			c.end(err)
			return
		}
	}
	if c.frame.Records > 0 {
		c.read()
	}
	if c.confirms == byReading {
		c.credit(len(c.unconfirmed))
	}
	if c.backUp() {
		return
	}
	err := c.in.Take(&c.frame)
	if c.blocked(err) {
		return
	}
	if err != nil {
		c.finish(err)
		return
	}
	if c.gated {
		c.w.failf("%s is given %+v behind a gated barrier", c, c.frame)
	}
	if c.w.advance(max(c.frame.Records, 1)); c.frame.Records == 0 {
		c.react()
	} else if c.stopAt > 0 && c.received >= c.stopAt {
		c.stopAt = 0
		c.tempt()
		c.sleep(c.w.span(10*time.Millisecond, 2*time.Second))
		return
	}
	c.sleep(time.Duration(c.frame.Records) * c.cost)
}

func (c *consumer) source() *producer { return c.x.producers[c.frame.From.Subtask] }

// read looks at a frame as late as it may, when a buffer that was freed too soon
// has had the most time to be used again.
func (c *consumer) read() {
	w, f := c.w, &c.frame
	w.tracef("%s reads %d records, of %d unless listed (%v)", c, f.Records, f.From.Subtask, f.Places != nil)
	pauseAt := -1
	if c.pauses && w.oneIn(6) {
		pauseAt = w.rng.IntN(f.Records)
	}
	var records [][]byte
	rest := f.Data
	for i := range f.Records {
		record, from, ok := rest, f.From, true
		switch {
		case f.Places != nil:
			record, from = f.Places[i].In(f.Pages), f.Source(f.Places[i])
		case f.Bare:
			rest = nil
		default:
			record, rest, ok = framing.Next(rest)
		}
		if !ok {
			w.failf("%s gets a frame that ends after %d of %d records", c, i, f.Records)
		}
		p := c.x.producers[from.Subtask]
		if c.lane(p).paused {
			w.failf("%s is given a record of %s, which it has paused", c, p)
		}
		c.checkListed(p, record, nil)
		c.checkRecord(p, record, f.Rerouted)
		records = append(records, record)
		unread := recv.Unread{Records: f.Records - i - 1, Bytes: len(rest)}
		if i == pauseAt && c.pause(p, unread) || c.floor.Load() > 0 && w.oneIn(3) && c.in.PutBack(unread) {
			rest = nil
			break
		}
	}
	if len(rest) > 0 {
		w.failf("%s gets %d bytes after a frame's last record", c, len(rest))
	}
	c.letGo()
	switch {
	case c.holds == untilNext:
		c.previous = c.hold(records)
	case c.holds == forAWhile && w.oneIn(3):
		w.after(w.span(10*time.Microsecond, 30*time.Millisecond), c.hold(records))
	case c.holds == forLong && c.received < longHeld:
		c.tempt()
		w.after(w.span(100*time.Millisecond, time.Second), c.hold(records))
	}
	if c.confirms == byTimer {
		upTo := c.received
		w.after(w.span(0, 30*time.Millisecond), func() { c.confirm(upTo) })
	}
	if c.leaveAt > 0 && c.received >= c.leaveAt {
		c.leave()
	}
}

// tempt now and then has a link cut, just as the consumer has begun to keep lent memory.
func (c *consumer) tempt() {
	if w := c.w; w.shaky && c.tempted < 2 && w.oneIn(3) {
		c.tempted++
		w.cut()
	}
}

func (c *consumer) pause(p *producer, rest recv.Unread) (putBack bool) {
	c.w.tracef("%s pauses %d with %d records unread", c, p.index, rest.Records)
	c.lane(p).paused = true
	if c.shuns && p.index == 0 {
		c.w.soon(c.x.review)
	} else {
		c.w.after(c.w.span(10*time.Microsecond, 30*time.Millisecond), func() { c.resume(p) })
	}
	return c.in.Pause(p.endpoint(), rest)
}

func (c *consumer) resume(p *producer) {
	if l := c.lane(p); l.paused && c.running() {
		l.paused = false
		c.in.Resume(p.endpoint())
	}
}

func (c *consumer) hold(records [][]byte) (release func()) {
	page, places := 0, c.frame.Places
	if places != nil {
		page = places[len(records)-1].Page()
		records = records[slices.IndexFunc(places, func(p framing.Place) bool { return p.Page() == page }):]
	}
	held, was := c.in.Hold(page), slices.Concat(records...)
	return func() {
		if !bytes.Equal(slices.Concat(records...), was) {
			c.w.failf("a batch changed while %s held it", c)
		}
		if !c.m.crashed {
			held.Release()
		}
	}
}

func (c *consumer) letGo() {
	if c.previous != nil {
		c.previous()
		c.previous = nil
	}
}

func (c *consumer) react() {
	f := &c.frame
	c.w.tracef("%s sees %+v from %d (ended: %v, %v)", c, f.Event, f.From.Subtask, f.Ended, f.Lost)
	switch {
	case f.Ended:
		c.checkProducerEnd(c.source(), f.Lost)
	case f.Overtaken != nil:
		c.checkOvertaking(f.Event.Value, f.Overtaken)
	default:
		c.checkEvent(f.Event)
	}
	switch {
	case f.Ended, f.Event.Type == wire.EventWindowFull, f.Event.Type == wire.EventDrained:
		c.confirm(c.received)
	case f.Event.Type == wire.EventBarrier:
		if c.gated = f.Event.Gated; c.gated {
			c.gate = c.x.handovers[f.Event.Value]
		}
		c.x.review()
	}
}

func (c *consumer) proceed() {
	if c.gated = false; c.running() {
		c.in.Proceed()
	}
}

func (c *consumer) leave() {
	if !c.leaving && c.running() {
		c.w.tracef("%s leaves", c)
		if c.leaving = true; c.in != nil {
			c.in.Leave()
		}
	}
}

// confirm confirms the first so many records that the consumer has read.
func (c *consumer) confirm(upTo int) {
	n := upTo - (c.received - len(c.unconfirmed))
	if c.confirms == byReading || n <= 0 || !c.running() {
		return
	}
	c.credit(n)
	if err := c.in.Confirm(n); errors.Is(err, fault.ErrInvalid) {
		c.w.failf("%s cannot confirm: %v", c, err)
	}
}

func (c *consumer) finish(err error) {
	if errors.Is(err, io.EOF) {
		err = nil
		c.checkEnd()
		c.confirm(c.received)
	}
	c.in.Close()
	c.letGo()
	if c.end(err); err == nil && c.leaveAt > 0 && c.w.oneIn(2) {
		c.w.after(c.w.span(0, 20*time.Millisecond), func() { c.x.replace(c) })
	}
}
