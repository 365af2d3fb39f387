package sim

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

var errCancelled = errors.New("cancelled by the engine")

// A mishap is a fault that strikes once the subtasks have made so many steps, which lands it in the
// middle of the work however fast that goes.
type mishap struct {
	trigger int
	strike  func()
}

func (w *world) planFaults(lethal, shaky bool) {
	steps := 1
	for _, x := range w.exchanges {
		for _, p := range x.producers {
			steps += 2 * len(p.script)
		}
	}
	add := func(n int, kinds ...func()) {
		for range n {
			w.faults = append(w.faults, mishap{pick(w, 0, w.rng.IntN(steps), w.rng.IntN(steps), w.rng.IntN(steps)), pick(w, kinds...)})
		}
	}
	if len(w.paths) > 0 && shaky {
		add(w.spread(0, 8), w.cut, w.cut, w.flip)
		add(pick(w, 0, 0, 1, 3), w.stall, w.blackHole)
	}
	if lethal {
		add(w.spread(1, 3), w.cancel, w.cancel, w.cancel, w.restart, w.restart, w.partition)
	}
	slices.SortStableFunc(w.faults, func(a, b mishap) int { return cmp.Compare(a.trigger, b.trigger) })
}

// doubt notes that a link may fall silent for long enough that rerouting gives its
// consumers up. An elastic input outlives that, and any other fails.
func (w *world) doubt() {
	for _, x := range w.exchanges {
		x.doubted = x.reroute
		x.harmed = x.harmed || x.reroute && !x.elastic
	}
}

func (w *world) anyPath() *path {
	w.doubt()
	w.shaken = true
	return pick(w, w.paths...)
}

func (w *world) cut() { w.anyPath().cutIn = w.spread(1, 4000) }

func (w *world) flip() {
	w.anyPath().flipIn = w.spread(1, 4000)
}

func (w *world) stall() {
	p := w.anyPath()
	p.stalledUntil = max(p.stalledUntil, w.now+w.span(time.Millisecond, 2*liveness))
	w.tracef("%v stalls until %v", p.ends, p.stalledUntil)
}

func (w *world) blackHole() { w.darken(w.anyPath(), w.span(time.Millisecond, 2*liveness)) }

func (w *world) darken(p *path, d time.Duration) {
	p.darkUntil = max(p.darkUntil, w.now+d)
	w.tracef("%v is dark until %v", p.ends, p.darkUntil)
}

// partition is a black hole that lasts to about the end of the reconnect window,
// so that one side may give the link up and the other not.
func (w *world) partition() {
	if len(w.paths) == 0 {
		return
	}
	for _, x := range w.exchanges {
		x.harmed = true
	}
	w.darken(w.anyPath(), reconnectWindow+time.Duration(w.rng.Int64N(int64(4*liveness)))-liveness)
}

func (w *world) cancel() {
	x := pick(w, w.exchanges...)
	if p := pick(w, x.producers...); w.oneIn(3) && p.out != nil && p.running() {
		w.tracef("%s is cancelled", p)
		x.harmed = true
		p.out.Abort(errCancelled)
	} else if c := pick(w, x.consumers...); c.in != nil && c.running() {
		w.tracef("%s is cancelled", c)
		x.harm(c)
		c.in.Abort(errCancelled)
		w.after(w.span(0, time.Second), func() { x.replace(c) })
	}
}

// replace opens a new consumer in place of one that has left or been lost, where the
// exchange lets it join in again.
func (x *exchange) replace(old *consumer) {
	m := x.w.machine(old.m.cfg.Name)
	left := old.over && old.err == nil
	if !x.load || !x.elastic || !x.reroute && !left || !x.writing() || old.replaced || m.dead || m.closed != nil {
		return
	}
	c := x.addConsumer(m, old.index, old.habits)
	old.replaced, c.follows, c.excused = true, old, old.excused
	for _, p := range x.producers {
		c.lane(p).dropped = true // the producers know it as the old one, and may have dropped that
	}
	x.review()
}

// restart crashes or closes a node, and mostly starts another of its name.
func (w *world) restart() {
	m := pick(w, w.machines...)
	if m.dead || m.closed != nil {
		return
	}
	w.doubt()
	w.shaken = true
	var lost []*consumer
	for _, x := range w.exchanges {
		x.harmed = x.harmed || slices.ContainsFunc(x.producers, func(p *producer) bool { return p.m.cfg.Name == m.cfg.Name })
		for _, c := range x.consumers {
			if c.m == m {
				x.harm(c)
				lost = append(lost, c)
			}
		}
	}
	again := func(bool) {
		w.after(pick(w, w.span(0, 2*liveness), w.span(0, 2*liveness), time.Hour), func() {
			w.tracef("%s starts again", m)
			if next := w.boot(machine{cfg: m.cfg, size: m.size, buffers: m.buffers, slabs: m.slabs, slabSize: m.slabSize, dialsOnly: m.dialsOnly}); next.dialsOnly {
				next.connect()
			}
			for _, c := range lost {
				c.x.replace(c)
			}
		})
	}
	if w.oneIn(3) {
		m.close(again)
		return
	}
	m.crash(w.oneIn(3))
	for _, x := range w.exchanges {
		x.review()
	}
	again(false)
}
