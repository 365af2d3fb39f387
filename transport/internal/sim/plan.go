package sim

import (
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/watermark"
)

// The nodes' deadlines. They are shorter than the defaults, since idle time costs
// heartbeats, and far enough apart that all the mendable faults of one run together
// stay within reconnectWindow.
const (
	liveness        = 500 * time.Millisecond
	reconnectWindow = 10 * time.Second
	openTimeout     = 20 * time.Second
)

// newMachine returns a node's settings, as near the defaults as matters.
func newMachine(name string, size, buffers int) machine {
	gate, _ := watermark.New(0, 0) // the defaults are valid
	return machine{size: size, buffers: buffers, slabs: 32, slabSize: 1 << 20, cfg: node.Config{
		Config:    stream.Config{Name: name, Gate: *gate, Liveness: liveness, Reconnect: reconnectWindow},
		MaxRecord: largestSize, MaxChannels: 1 << 13, MaxTrunks: 1 << 13, LargeBudget: size * buffers / 2, LocalLinks: 1, OpenTimeout: openTimeout,
	}}
}

// plan draws the nodes, the job and the faults of a run, and sets it going.
func (w *world) plan() {
	lethal, shaky := w.oneIn(3), !w.oneIn(4)
	w.withoutHelp = !lethal && w.oneIn(2)
	w.planMachines(lethal, shaky)
	w.shaky = shaky && len(w.paths) > 0
	for range w.spread(1, 3) {
		// A silent link makes rerouting give its consumers up, which only an
		// elastic input outlives.
		w.planExchange(w.shaky && !lethal)
	}
	w.planMemory()
	w.planFaults(lethal, shaky)
	w.begin(func() time.Duration { return pick(w, 0, 0, w.span(0, 50*time.Millisecond)) })
}

// begin starts each subtask after a delay.
func (w *world) begin(delay func() time.Duration) {
	for _, m := range w.machines {
		if m.dialsOnly {
			m.connect()
		}
	}
	for _, x := range w.exchanges {
		for _, p := range x.producers {
			p.sleep(delay())
		}
		for _, c := range x.consumers {
			if c.follows == nil {
				c.sleep(delay())
			}
		}
	}
	w.advance(0)
}

func (w *world) planMachines(lethal, shaky bool) {
	size := pick(w, 1024, 1024, 1024, 1500, 2048, 8192)
	if w.oneIn(10) {
		size = 32 << 10
	}
	for i, name := range []string{"a", "b", "c"}[:pick(w, 1, 2, 2, 2, 3, 3)] {
		m := newMachine(name, size, 0)
		gate, err := watermark.New(pick(w, 0, w.spread(2, 16*size), w.spread(size, 16*size)), 0)
		if err != nil {
			w.failf("%v", err)
		}
		m.cfg.Gate = *gate
		m.slabs, m.slabSize = pick(w, 1, 2, 4, 64), pick(w, 2, 8, 96)*size
		m.cfg.Latency = pick(w, m.cfg.Latency, w.span(time.Millisecond, 500*time.Millisecond))
		m.cfg.LocalLinks = pick(w, 1, 1, 3)
		m.cfg.LargeBudget = pick(w, 0, 4*size, 64*size)
		if !lethal {
			m.cfg.OpenTimeout = -1
		}
		if !lethal && !shaky {
			m.cfg.Liveness = time.Hour // or heartbeats would carry what was never flushed
		}
		m.blocking, m.dialsOnly = w.oneIn(3), i == 1 && w.oneIn(4)
		for _, other := range w.machines {
			p := w.path(name, other.cfg.Name)
			p.delay, p.kernel = pick(w, p.delay, w.span(time.Microsecond, 10*time.Millisecond)), w.spread(64, 64<<10)
			p.bandwidth = pick(w, 0, 0, w.spread(200*size, 20_000*size))
			w.tracef("%+v", *p)
		}
		w.boot(m)
	}
}

// planMemory gives each node what its subtasks are guaranteed, and often no more.
func (w *world) planMemory() {
	need := map[*task]int{}
	for _, x := range w.exchanges {
		for _, p := range x.producers {
			need[&p.task] = p.minimum()
		}
		for _, c := range x.consumers {
			need[&c.task] = recv.MinBuffers
		}
	}
	for _, m := range w.machines {
		m.buffers = pick(w, 0, w.spread(0, 16), w.spread(0, 500))
		for _, t := range w.tasks {
			if t.m == m {
				m.buffers += need[t]
			}
		}
		m.start()
		w.tracef("%s has %d buffers of %d (blocking: %v, latency %v, gate %v)", m, m.buffers, m.size, m.blocking, m.cfg.Latency, m.cfg.Gate)
	}
	for _, t := range w.tasks {
		t.book(need[t])
	}
}

func (w *world) planExchange(mustOutliveDoubt bool) {
	x := w.newExchange()
	x.load = w.oneIn(2)
	x.reroute = x.load && !w.oneIn(3)
	x.elastic = w.oneIn(4) || x.load && w.oneIn(3) || x.reroute && mustOutliveDoubt
	x.idles = w.oneIn(3)
	if w.oneIn(6) {
		x.codec = pick(w, codec.S2, codec.S2, codec.Zstd)
	}
	s := style{records: w.spread(0, 150), eventsIn: pick(w, 0, 0, 20, 2), barriers: pick(w, 0, 0, 1, 4)}
	if s.barriers > 0 && !w.oneIn(3) {
		s.overtaking = pick(w, 0, 0, w.span(time.Microsecond, 20*time.Millisecond)) + 1
	}
	rescales := !x.load && !x.elastic && s.barriers > 0 && w.oneIn(2)

	var to []*consumer
	consumers, producers := pick(w, 1, 1, 2, 2, 3, 5), pick(w, 1, 1, 2, 2, 3, 5)
	if w.oneIn(100) && !rescales { // more channels than buffers, at one end or the other
		if s.eventsIn = 0; w.oneIn(2) {
			consumers, producers = 70, 1
		} else {
			consumers, producers, s.records = 1, 40, min(s.records, 10)
		}
	}
	if w.oneIn(12) { // wide at both ends, so that a bundle has a record or two for each consumer
		consumers, producers, s.records = w.spread(6, 24), w.spread(4, 12), w.spread(20, 300)
		s.eventsIn, s.dense = pick(w, 0, 0, 50), true
	}
	for i := range consumers {
		to = append(to, x.planConsumer(i, rescales))
	}
	if rescales {
		s.changes = x.planRescales(to, s.barriers)
	}
	for barrier := range int64(s.barriers) {
		x.skipped[barrier+1] = !rescales && w.oneIn(8)
	}
	if x.load && x.elastic && w.oneIn(2) {
		s.joiner = x.planConsumer(len(to), false)
	}
	// Only a rerouting producer tells its consumers that it waits for them.
	prompt := !slices.ContainsFunc(x.consumers, func(c *consumer) bool { return c.confirms == whenTold })
	s.syncs = w.oneIn(2) && (x.reroute || prompt)
	if first := to[0]; !x.load && s.barriers == 0 && prompt && w.oneIn(3) {
		first.pauses, first.shuns = true, true
	}
	for range producers {
		p := x.addProducer(pick(w, w.machines...), to, x.planScript(s, to))
		p.heedful = s.overtaking > 0 && !w.oneIn(3) && !slices.ContainsFunc(to, func(c *consumer) bool { return c.confirms == whenTold })
		p.policy = func(offers []balance.Offer) int { return w.rng.IntN(len(offers)) }
	}
	w.tracef("%s", x)
}

func (x *exchange) planConsumer(index int, events bool) *consumer {
	w := x.w
	h := habits{
		cost:   pick(w, 0, w.span(0, 20*time.Microsecond), w.span(0, 3*time.Millisecond)),
		events: events || !w.oneIn(4), holds: pick(w, never, never, never, forAWhile, forAWhile, untilNext, untilNext, forLong), pauses: w.oneIn(4),
	}
	if w.oneIn(4) || x.reroute && w.oneIn(2) {
		if h.confirms = byTimer; h.events && w.oneIn(2) {
			h.confirms = whenTold
		}
	}
	h.backsUp = w.oneIn(4)
	if w.oneIn(6) {
		h.stopAt = w.spread(1, 50)
	}
	if x.load && index > 0 && w.oneIn(4) {
		h.leaveAt = w.spread(1, 50)
	}
	c := x.addConsumer(pick(w, w.machines...), index, h)
	w.tracef("%s: %+v", c, h)
	return c
}

// planRescales returns the consumers after each barrier at which they change.
func (x *exchange) planRescales(to []*consumer, barriers int) map[int64][]*consumer {
	w, changes := x.w, map[int64][]*consumer{}
	for barrier := int64(1); barrier <= int64(barriers); barrier++ {
		if w.oneIn(3) {
			continue
		}
		size := 1 + w.rng.IntN(len(to)+3)
		next := slices.Clone(to[:min(size, len(to))])
		for i := len(next); i < size; i++ {
			var last *consumer
			for _, c := range x.consumers {
				if c.index == i {
					last = c
				}
			}
			c := x.planConsumer(i, true)
			if c.follows = last; last != nil {
				c.m = last.m
			}
			next = append(next, c)
		}
		x.handovers[barrier], changes[barrier], to = &handover{before: to}, next, next
	}
	return changes
}
