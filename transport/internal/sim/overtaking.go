package sim

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// overdraft is what package transport promises of an output that is available.
const overdraft = 128 << 10

// available reports whether the producer goes on to an act. A heedful one asks before some of them.
func (p *producer) available(a *act) bool {
	if !p.heedful || a.event != nil && a.event.Overtakes || p.w.oneIn(2) {
		return true
	}
	if !p.out.Available() {
		return false
	}
	p.sureOf = overdraft
	return true
}

func (p *producer) checkOverdraft(err error, cost int) {
	if p.sureOf > 0 && errors.Is(err, fault.ErrWouldBlock) {
		p.w.failf("%s has to wait, with %d bytes of its overdraft left", p, p.sureOf)
	}
	p.sureOf -= cost
}

// backUp is the consumer's step while it takes only barriers, and reports whether it does.
func (c *consumer) backUp() bool {
	w := c.w
	if c.backsUp && w.now >= c.backedUp && w.oneIn(20) {
		c.backedUp = w.now + w.span(time.Millisecond, 50*time.Millisecond)
	}
	if w.now >= c.backedUp {
		return false
	}
	if c.in.Overtake(&c.frame) {
		c.react()
	}
	c.sleep(2 * time.Millisecond)
	return true
}

// checkOvertaking checks that what the consumer has read, and what the barrier lists, are together
// exactly what was written for it before the barrier. Which unbound records those are shows only later,
// so the list is also kept, to be held against what the consumer goes on to read.
func (c *consumer) checkOvertaking(barrier int64, list *recv.Overtaken) {
	listed := map[*producer][]recv.Entry{}
	for e := range list.All {
		p := c.x.producers[e.From.Subtask]
		listed[p] = append(listed[p], e)
	}
	if !c.x.elastic && barrier <= c.barrier {
		c.w.failf("%s gets barrier %d after barrier %d", c, barrier, c.barrier)
	}
	for _, p := range c.x.producers {
		l, at := c.lane(p), p.barrierAt(barrier)
		if !c.x.load && !c.x.elastic {
			c.checkList(p, barrier, listed[p])
		}
		entries := slices.DeleteFunc(listed[p], func(e recv.Entry) bool { return e.Event != nil && e.Event.Type != wire.EventCustom })
		if len(entries) < len(l.listed) && !c.x.elastic {
			c.w.failf("barrier %d of %s lists less of %s than is left of the last list", barrier, c, p)
		}
		l.listed = entries
		if !c.x.load || c.x.elastic || at < 0 {
			continue
		}
		l.after = at
		if l.next > at || slices.ContainsFunc(entries, func(e recv.Entry) bool { return idOf(e) > at }) {
			c.w.failf("%s has had, or is listed, something that %s wrote after barrier %d", c, p, barrier)
		}
	}
	if !c.x.elastic {
		c.barrier = barrier
	}
}

func idOf(e recv.Entry) int {
	switch {
	case e.Event != nil:
		return int(e.Event.Value)
	case len(e.Record) >= idSize:
		return int(binary.LittleEndian.Uint32(e.Record))
	}
	return blank
}

// barrierAt returns a barrier's place in the log, or -1.
func (p *producer) barrierAt(barrier int64) int {
	return slices.IndexFunc(p.log, func(e entry) bool {
		return e.event != nil && e.event.Type == wire.EventBarrier && e.event.Value == barrier
	})
}

// checkList holds a list against what a producer of bound records has written. Times are left out,
// since they merge on their way.
func (c *consumer) checkList(p *producer, barrier int64, list []recv.Entry) {
	timed := func(e *wire.Event) bool { return e != nil && e.Type != wire.EventCustom }
	list = slices.DeleteFunc(slices.Clone(list), func(e recv.Entry) bool { return timed(e.Event) })
	l, at, reached := c.lane(p), p.barrierAt(barrier), false
	for _, id := range l.due {
		e := p.log[id]
		reached = e.event != nil && e.event.Type == wire.EventBarrier && e.event.Value == barrier
		if reached || c.x.skipped[barrier] && at >= 0 && id > at { // one that others skip has left the lane
			break
		}
		if timed(e.event) {
			continue
		}
		if len(list) == 0 || (e.event == nil) != (list[0].Event == nil) ||
			e.event == nil && !intact(list[0].Record, p.index, id, e.size) || e.event != nil && !sameEvent(e.event, list[0].Event) {
			c.w.failf("barrier %d of %s does not list number %d of %s in its place", barrier, c, id, p)
		}
		list = list[1:]
	}
	if len(list) > 0 {
		c.w.failf("barrier %d of %s lists %d more than %s wrote before it", barrier, c, len(list), p)
	}
	if !reached && !p.finishing && !l.dropped && !c.x.skipped[barrier] {
		c.w.failf("%s gets barrier %d before %s has reached it", c, barrier, p)
	}
}

func sameEvent(a, b *wire.Event) bool {
	return a == b || a != nil && b != nil && a.Value == b.Value && bytes.Equal(a.Data, b.Data)
}

// checkListed checks that a record or an event is the next that a barrier has listed, if any is left.
func (c *consumer) checkListed(p *producer, record []byte, e *wire.Event) {
	l := c.lane(p)
	c.wasListed = len(l.listed) > 0
	if !c.wasListed {
		return
	}
	next := l.listed[0]
	l.listed = l.listed[1:]
	if !bytes.Equal(next.Record, record) || !sameEvent(next.Event, e) {
		c.w.failf("%s reads something else of %s than a barrier has listed", c, p)
	}
}
