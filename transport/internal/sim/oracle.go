package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"math"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/align"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const (
	noTime = math.MinInt64
	// blank is the id of an unbound record that is too short to carry one.
	blank = -1
)

// history is what a producer has written, and what has become of it.
type history struct {
	log       []entry // a record's id is its index
	blanks    entry   // stands for all the blank records
	repeats   uint64  // deliveries marked as rerouted
	finishing bool
}

type entry struct {
	size  int
	event *wire.Event
	toAll bool
	// Deliveries that are due, made without the mark of rerouting, and confirmed.
	owed, unmarked, confirmed int
}

func (p *producer) entry(id int) *entry {
	if id == blank {
		return &p.blanks
	}
	return &p.log[id]
}

// observations is what a consumer has seen.
type observations struct {
	lanes       map[*producer]*lane
	received    int
	unconfirmed []receipt
	barrier     int64
	wasListed   bool // what it is reading
	eventTime   int64
}

type receipt struct {
	from *producer
	id   int
}

// A lane is what one consumer is to see of one producer.
type lane struct {
	due       []int        // ids, unless the exchange is load-routed
	next      int          // the least id that may come, if it is
	eventTime int64        // of the events that it has passed
	timeRead  int64        // eventTime at the last record
	listed    []recv.Entry // by the last barrier that overtook, and not yet read
	after     int          // the least id that may come once those have, if the exchange is load-routed
	idle      bool
	paused    bool
	dropped   bool // the producer has ended the channel ahead of the others
}

func (c *consumer) lane(p *producer) *lane {
	if c.lanes[p] == nil {
		if c.lanes == nil {
			c.lanes = map[*producer]*lane{}
		}
		c.lanes[p] = &lane{eventTime: noTime, timeRead: noTime}
	}
	return c.lanes[p]
}

// note enters a record or an event that the output has been given.
func (p *producer) note(channel int, e entry) {
	e.toAll = channel == send.All
	switch {
	case !p.x.load:
		for i, c := range p.to {
			if channel == i || channel == send.All {
				c.lane(p).due = append(c.lane(p).due, len(p.log))
				e.owed++
			}
		}
	case e.event == nil && e.size < idSize:
		p.blanks.owed++
	default:
		e.owed++
	}
	p.log = append(p.log, e)
}

// checkOutcome holds what Finish or a failure says against what the consumers did.
func (p *producer) checkOutcome(err error) {
	missing := uint64(max(p.blanks.owed-p.blanks.confirmed, 0))
	for _, e := range p.log {
		if e.event == nil {
			missing += uint64(max(e.owed-e.confirmed, 0))
		}
	}
	failure, _ := errors.AsType[*fault.Failure](err)
	switch {
	case err == nil && missing > 0:
		p.w.failf("%s succeeds, and %d of its records have not been confirmed", p, missing)
	case failure != nil && failure.Unconfirmed < missing:
		p.w.failf("%s reports %d records unconfirmed, and %d are", p, failure.Unconfirmed, missing)
	}
}

// credit notes that the consumer is about to confirm its n oldest records.
func (c *consumer) credit(n int) {
	for _, r := range c.unconfirmed[:n] {
		r.from.entry(r.id).confirmed++
	}
	c.unconfirmed = c.unconfirmed[n:]
}

func (c *consumer) checkRecord(p *producer, record []byte, rerouted bool) {
	id := blank
	if !c.x.load {
		id = c.nextDue(p, "a record")
		l := c.lane(p)
		l.idle, l.timeRead = false, l.eventTime
		c.checkTimeIsCurrent()
	} else if len(record) >= idSize {
		id = int(binary.LittleEndian.Uint32(record))
	}
	if id >= len(p.log) || id != blank && (p.log[id].event != nil || !intact(record, p.index, id, p.log[id].size)) {
		c.w.failf("%s gets %d bytes, %.8x, that are not number %d of %s", c, len(record), record, id, p)
	}
	if e := p.entry(id); rerouted {
		if p.repeats++; !c.x.reroute || p.repeats > p.out.Stats(true).Rerouted {
			c.w.failf("%s gets record %d of %s as rerouted, and that was not counted", c, id, p)
		}
	} else if e.unmarked++; e.unmarked > e.owed {
		c.w.failf("%s gets record %d of %s, which has been delivered before", c, id, p)
	} else if c.x.load && id != blank {
		c.checkRising(p, id)
	}
	c.received++
	c.unconfirmed = append(c.unconfirmed, receipt{p, id})
}

func (c *consumer) checkRising(p *producer, id int) {
	l := c.lane(p)
	if id < l.next || id < l.after && len(l.listed) == 0 && !c.wasListed {
		c.w.failf("%s gets number %d of %s after number %d", c, id, p, l.next-1)
	}
	l.next = id + 1
	if c.x.reroute && p.log[id].event == nil { // it may have been handed back, past any record but no event
		for l.next = id; l.next > 0 && p.log[l.next-1].event == nil; {
			l.next--
		}
	}
}

// pass takes from the front of a lane the events that the consumer is not to see
// one by one, or has seen as all producers' together.
func (c *consumer) pass(p *producer) *lane {
	l := c.lane(p)
	for ; len(l.due) > 0; l.due = l.due[1:] {
		switch e := p.log[l.due[0]].event; {
		case e == nil:
			return l
		case e.Type == wire.EventTime:
			l.eventTime = max(l.eventTime, e.Value)
		case e.Type == wire.EventIdle:
			l.idle = true
		case !c.events:
		case e.Type == wire.EventCustom, !c.x.elastic && e.Value > c.barrier && !c.x.skipped[e.Value]:
			return l
		}
	}
	return l
}

func (c *consumer) nextDue(p *producer, what string) int {
	l := c.pass(p)
	if len(l.due) == 0 {
		c.w.failf("%s gets %s that %s has not sent it", c, what, p)
	}
	id := l.due[0]
	l.due = l.due[1:]
	return id
}

// checkEnd holds the end of a stream against what the producers did.
func (c *consumer) checkEnd() {
	for _, p := range c.x.producers {
		if !c.x.elastic {
			c.checkProducerEnd(p, nil)
		}
	}
}

func (c *consumer) checkProducerEnd(p *producer, lost error) {
	l := c.pass(p)
	switch {
	case lost != nil:
		c.x.excuseLateBarrier(lost)
		if !c.x.harmed && !c.excused && !c.x.doubted {
			c.w.failf("%s loses %s without cause: %v", c, p, lost)
		}
		l.listed, l.after = nil, 0
	case len(l.listed) > 0:
		c.w.failf("%s is told that %s has ended, before it has read all that a barrier listed", c, p)
	case len(l.due) > 0:
		c.w.failf("%s is told that %s has ended, with number %d still to come", c, p, l.due[0])
	case !p.finishing && !l.dropped && !c.leaving:
		c.w.failf("%s is told that %s has ended, and it has not", c, p)
	}
}

func (c *consumer) checkEvent(e *wire.Event) {
	switch e.Type {
	case wire.EventCustom:
		p, id := c.source(), int(e.Value)
		c.checkListed(p, nil, e)
		if c.x.load {
			c.checkRising(p, id)
		} else if due := c.nextDue(p, "an event"); due != id {
			c.w.failf("%s gets event %d of %s in place of number %d", c, id, p, due)
		}
		if !bytes.Equal(e.Data, p.log[id].event.Data) {
			c.w.failf("%s gets event %d of %s with other data", c, id, p)
		}
	case wire.EventBarrier:
		c.checkBarrier(e.Value)
	case wire.EventTime:
		c.checkTime(e.Value)
	}
}

// checkBarrier checks that the consumer has had all that lies before the barrier,
// and nothing that lies after it. An elastic input aligns only the producers that
// it has at the time, and fails later if that was wrong.
func (c *consumer) checkBarrier(barrier int64) {
	if c.x.elastic {
		return
	}
	if barrier <= c.barrier {
		c.w.failf("%s gets barrier %d after barrier %d", c, barrier, c.barrier)
	}
	for _, p := range c.x.producers {
		if c.x.load {
			for id, e := range p.log {
				if e.event != nil && e.event.Type == wire.EventBarrier && e.event.Value == barrier {
					c.checkRising(p, id)
				}
			}
		} else if !c.x.skipped[barrier] {
			l := c.pass(p)
			if len(l.due) == 0 && (p.finishing || l.dropped) {
				continue
			}
			if e := p.log[c.nextDue(p, "a barrier")].event; e == nil || e.Type != wire.EventBarrier || e.Value != barrier {
				c.w.failf("%s gets barrier %d before %s has reached it", c, barrier, p)
			}
		}
	}
	c.barrier = barrier
}

// excuseLateBarrier lets an elastic exchange fail of a producer that has opened after a barrier. All its
// subtasks are then given up, as an engine would do.
func (x *exchange) excuseLateBarrier(err error) {
	// The other ends hear only that it is a mismatch.
	late := func(c *consumer) bool {
		return c.in != nil && c.in.Failure() != nil && errors.Is(c.in.Failure(), align.ErrLate)
	}
	if !x.elastic || !errors.Is(err, fault.ErrMismatch) || !slices.ContainsFunc(x.consumers, late) {
		return
	}
	x.harmed = true
	x.w.soon(func() {
		for _, m := range x.w.machines {
			if !m.crashed {
				m.node.Abort(x.name, 0, err)
			}
		}
	})
}

// inherit gives a new lane what its producer has told all the others of its time.
func (p *producer) inherit(l *lane) {
	for _, e := range p.log {
		switch {
		case e.event == nil || !e.toAll:
		case e.event.Type == wire.EventTime:
			l.eventTime, l.idle = max(l.eventTime, e.event.Value), false
		case e.event.Type == wire.EventIdle:
			l.idle = true
		}
	}
}

// checkTime checks that event time rises, and is not ahead of any producer.
func (c *consumer) checkTime(t int64) {
	if t <= c.eventTime {
		c.w.failf("%s gets event time %d after %d", c, t, c.eventTime)
	}
	if c.eventTime = t; c.x.load || c.x.elastic {
		return
	}
	for _, p := range c.x.producers {
		if l := c.pass(p); l.eventTime < t && !l.idle && (len(l.due) > 0 || !p.finishing && !l.dropped) {
			c.w.failf("%s gets event time %d, and %s is at %d", c, t, p, l.eventTime)
		}
	}
}

// checkTimeIsCurrent checks, at a record, that event time is not behind them all.
func (c *consumer) checkTimeIsCurrent() {
	if !c.events || c.x.elastic || c.x.idles {
		return
	}
	least := int64(math.MaxInt64)
	for _, p := range c.x.producers {
		least = min(least, c.lane(p).timeRead)
	}
	if c.eventTime < least {
		c.w.failf("%s is at event time %d, and all its producers have passed %d", c, c.eventTime, least)
	}
}
