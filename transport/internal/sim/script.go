package sim

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// A style is what the scripts of one exchange's producers have in common.
type style struct {
	records    int // at most
	eventsIn   int // one act in so many is an event; none if zero
	barriers   int
	overtaking time.Duration // most barriers do after less than this, unless it is zero
	syncs      bool
	dense      bool                  // most records are small, and written without a pause
	changes    map[int64][]*consumer // the consumers after a barrier
	joiner     *consumer             // is added to a load-routed output on the way
}

// A writer draws one producer's script.
type writer struct {
	*exchange
	style
	acts      []act
	to        []*consumer
	logged    int64 // records and events so far
	eventTime int64

	largest     int
	pauseIn     int
	broadcastIn int
}

func (x *exchange) planScript(s style, to []*consumer) []act {
	w, size := x.w, x.w.machines[0].size
	d := writer{
		exchange: x, style: s, to: to,
		largest: pick(w, 16, 200, 200, size, size+8, 4*size), pauseIn: pick(w, 1000, 30, 3), broadcastIn: pick(w, 1000, 8, 1),
	}
	if s.dense && !w.oneIn(8) {
		d.largest, d.pauseIn, d.broadcastIn = pick(w, 16, 16, 200), 1000, pick(w, 1000, 1000, 30)
	}
	for barrier := int64(1); ; barrier++ {
		for range w.rng.IntN(s.records/(s.barriers+1) + 2) {
			d.step()
		}
		if barrier > int64(s.barriers) || s.changes == nil && w.oneIn(16) {
			return d.acts
		}
		if next := s.changes[barrier]; next != nil {
			d.rescale(barrier, next)
		} else if !x.skipped[barrier] || w.oneIn(2) {
			d.add(act{channel: send.All, event: d.barrier(barrier)})
		}
	}
}

func (d *writer) barrier(number int64) *wire.Event {
	e := &wire.Event{Type: wire.EventBarrier, Value: number}
	if d.overtaking > 0 && !d.w.oneIn(20) {
		e.Overtakes, e.Due = true, d.overtaking-1
	}
	return e
}

func (d *writer) add(a act) {
	if d.w.oneIn(d.pauseIn) {
		a.pause = d.w.span(time.Microsecond, pick(d.w, time.Millisecond, time.Millisecond, 250*time.Millisecond))
	}
	if d.acts = append(d.acts, a); a.consumers == nil {
		d.logged++
	} else {
		d.to = a.consumers
	}
}

func (d *writer) step() {
	w := d.w
	channel := w.rng.IntN(60)
	if w.oneIn(d.broadcastIn) {
		channel = send.All
	}
	switch {
	case d.eventsIn > 0 && w.oneIn(d.eventsIn):
		for range pick(w, 1, 1, 1, 1, 1, 1, 1, w.spread(1, 100)) {
			d.add(act{channel: channel, event: d.event()})
		}
	case d.syncs && w.oneIn(30):
		d.acts = append(d.acts, act{sync: true})
	case d.load && w.oneIn(40):
		d.reshape()
	default:
		if d.load {
			channel = send.Any
		}
		size := pick(w, w.spread(0, d.largest), w.rng.IntN(d.largest+1), d.largest-w.rng.IntN(12))
		if d.dense && w.oneIn(100) {
			size = w.spread(0, 4*w.machines[0].size)
		}
		if d.load && size < idSize {
			size = 0
		}
		d.add(act{channel: channel, size: size, slowly: w.oneIn(30)})
	}
}

func (d *writer) event() *wire.Event {
	switch w := d.w; {
	case w.oneIn(2):
		d.eventTime += int64(w.rng.IntN(10) - 2)
		return &wire.Event{Type: wire.EventTime, Value: d.eventTime}
	case d.idles && w.oneIn(2):
		return &wire.Event{Type: wire.EventIdle}
	default:
		return &wire.Event{Type: wire.EventCustom, Value: d.logged, Data: pattern()[d.logged:][:pick(w, 0, w.spread(0, 2*wire.EventWindow))]}
	}
}

// reshape adds the joiner to a load-routed output, or drops a consumer for good.
func (d *writer) reshape() {
	if d.joiner != nil {
		d.add(act{consumers: append(slices.Clone(d.to), d.joiner)})
		d.joiner = nil
	} else if len(d.to) > 1 {
		i := 1 + d.w.rng.IntN(len(d.to)-1)
		d.add(act{consumers: slices.Delete(slices.Clone(d.to), i, i+1)})
	}
}

// rescale does what a keyed writer does: it opens the new channels, tells each
// consumer in a barrier of its own, and ends the channels that are left over.
func (d *writer) rescale(barrier int64, next []*consumer) {
	all := d.to
	if len(next) > len(all) {
		all = next
	}
	d.add(act{consumers: all})
	for i := range all {
		gains := i < len(next) && (i+int(barrier))%3 != 0
		d.add(act{channel: i, event: &wire.Event{Type: wire.EventBarrier, Value: barrier, Gated: gains, Data: []byte{byte(i)}}})
	}
	d.add(act{consumers: next})
}
