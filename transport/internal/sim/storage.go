package sim

import (
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/replay"
	"github.com/shuffled/shuffled/transport/internal/store"
)

const (
	diskBuffers = 4
	// replayFiles is how many files a node may have open for all its replays.
	replayFiles = 17
)

// A drive is what a machine has for outputs that use the disk.
type drive struct {
	files   *files
	dir     *store.Dir
	replays *replay.Service
}

// A storage is a run in which every exchange spills, or every one is kept and replayed. Some consumers
// stop, and stay so for as long as the others and the producers should not need them.
type storage struct {
	*world
	keeps   bool
	limited bool // by a quota, at which writes do wait
	drives  map[*machine]*drive
	stopped []*stopper
}

// A stopper is a consumer that stops after so many records, or is absent if that is negative.
type stopper struct {
	*consumer
	after            int
	parked, released bool
}

// RunStorage is [Run] with disks. Beyond its checks, the run fails if
//
//   - a write under Spill, or a kept output's Finish, waits for a consumer that has stopped;
//   - a consumer of kept outputs waits for another;
//   - replays have too many files open, or a file is left.
func RunStorage(seed uint64, opts Options) error {
	s := &storage{world: newWorld(seed, opts), drives: map[*machine]*drive{}}
	return s.guard(func() {
		s.plan()
		s.outlastStoppers()
		s.finish()
		s.checkDrives()
	})
}

func (s *storage) plan() {
	w, lethal, shaky := s.world, s.oneIn(8), s.oneIn(2)
	s.keeps, w.withoutHelp = w.oneIn(2), !lethal && w.oneIn(2)
	s.limited = !s.keeps && w.oneIn(6)
	w.planMachines(lethal, shaky)
	for range pick(w, 1, 1, 2) {
		s.planExchange()
	}
	s.planMemory()
	w.planFaults(false, shaky)
	if lethal {
		w.faults = append(w.faults, mishap{w.spread(0, 2000), w.cancel})
		for _, x := range w.exchanges {
			x.harmed = true // if only by OpenTimeout
		}
	}
	w.begin(func() time.Duration { return pick(w, 0, 0, w.span(0, 50*time.Millisecond)) })
}

func (s *storage) planExchange() {
	w, x := s.world, s.newExchange()
	if w.oneIn(8) {
		x.codec = codec.S2
	}
	style := style{records: w.spread(0, 600), eventsIn: pick(w, 0, 20, 2), barriers: pick(w, 0, 0, 1, 4)}
	consumers, producers := pick(w, 1, 2, 3, 5), pick(w, 1, 1, 2, 3)
	switch {
	case w.oneIn(8):
		consumers, producers, style.dense = w.spread(20, 300), pick(w, 1, 1, 2), true
		style.records, style.eventsIn = w.spread(100, 3000), pick(w, 0, 0, 200)
	case s.keeps && w.oneIn(3): // more than have their turns at once
		consumers, producers, style.records = pick(w, 1, 2), w.spread(9, 60), w.spread(0, 40)
	}
	var to []*consumer
	stopIn := pick(w, 1, 1, 2, 1000)
	for i := range consumers {
		c := x.planConsumer(i, false)
		if consumers > 5 { // or their naps alone would take most of the run
			c.stopAt, c.pauses = 0, false
		}
		c.step = func() { s.consume(c) }
		if !s.limited && w.oneIn(stopIn) {
			st := &stopper{consumer: c, after: pick(w, -1, 0, 0, w.spread(0, 100))}
			c.step, s.stopped = func() { s.consumeOrStop(st) }, append(s.stopped, st)
		}
		to = append(to, c)
	}
	for range producers {
		script := x.planScript(style, to)
		for i := range script {
			if a := &script[i]; a.channel >= 0 && consumers > 5 {
				a.channel = w.rng.IntN(consumers)
			}
		}
		p := x.addProducer(pick(w, w.machines...), to, script)
		p.step = func() { s.spill(p) }
		if s.keeps {
			p.step = (&keeper{producer: p, storage: s}).work
		}
	}
	w.tracef("%s: %d x %d, kept: %v, limited: %v", x, producers, consumers, s.keeps, s.limited)
}

// planMemory gives each node a disk, what its subtasks are guaranteed, and often no more.
func (s *storage) planMemory() {
	need := func(t *task) int {
		if t.role == "producer" {
			return t.x.producers[t.index].minimum() + diskBuffers
		}
		return recv.MinBuffers
	}
	for _, m := range s.machines {
		m.buffers = pick(s.world, 0, s.spread(0, 16), s.spread(0, 500))
		for _, t := range s.tasks {
			if t.m == m {
				m.buffers += need(t)
			}
		}
		s.mount(m)
	}
	for _, t := range s.tasks {
		t.book(need(t))
	}
}

func (s *storage) mount(m *machine) {
	d := &drive{files: &files{w: s.world, data: map[string]*[]byte{}}}
	d.files.latency = pick(s.world, 0, 100*time.Microsecond, s.span(0, 30*time.Millisecond))
	limit := 0
	if s.limited {
		limit = s.spread(m.size, 100*m.size)
	}
	var err error
	d.dir, err = store.Open(d.files, "/disk", m.cfg.Name, int64(limit))
	s.must(m, err)
	m.cfg.Notes = func(from string, data []byte) { d.replays.Hear(from, data) }
	m.start()
	d.replays = replay.New(replay.Config{
		MaxChannels: m.cfg.MaxTrunks,
		Name:        m.cfg.Name, Pool: m.cfg.Pool, Dir: d.dir, Logger: m.cfg.Logger, Random: m.Random, Peers: func() []string { return nil },
	}, m.node)
	s.drives[m] = d
	s.tracef("%s has %d buffers of %d, a disk that takes up to %v, and a limit of %d", m, m.buffers, m.size, d.files.latency, limit)
}

func (s *storage) consumeOrStop(st *stopper) {
	st.parked = !st.released && (st.after < 0 || st.in != nil && st.received >= st.after)
	if !st.parked {
		s.consume(st.consumer)
	}
}

// outlastStoppers runs until all is done that does not need them, and then lets them go on.
func (s *storage) outlastStoppers() {
	needless := map[*consumer]bool{}
	for _, st := range s.stopped {
		needless[st.consumer] = true
	}
	busy := func(x *exchange) bool {
		if !s.keeps {
			return slices.ContainsFunc(x.producers, func(p *producer) bool { return p.running() && !p.finishing })
		}
		return x.writing() || slices.ContainsFunc(x.consumers, func(c *consumer) bool { return c.running() && !needless[c] })
	}
	if !s.runUntil(patience, func() bool { return !slices.ContainsFunc(s.exchanges, busy) }) {
		s.failf("with %d consumers stopped, there is no progress since %v\n%s", len(s.stopped), s.progressAt, s.report())
	}
	for _, st := range s.stopped {
		st.released = true
		if st.parked {
			st.sleep(s.span(0, 10*time.Millisecond))
		}
	}
	// Only its timeout closes a channel for a request that was repeated as it was being served.
	if s.runUntil(patience, func() bool { return !slices.ContainsFunc(s.tasks, (*task).running) }) {
		s.withoutHelp = false
	}
}

// checkFiles holds the open files against what a node's outputs and replays may have.
func (s *storage) checkFiles(m *machine) {
	most := replayFiles
	for _, t := range s.tasks {
		if t.m == m && t.role == "producer" && t.running() {
			most += 2
		}
	}
	if open := s.drives[m].files.open; s.keeps && open > most {
		s.failf("%s has %d files open", m, open)
	}
}

func (s *storage) checkDrives() {
	left := func() string {
		for _, m := range s.machines {
			d := s.drives[m]
			for _, x := range s.exchanges {
				s.must(m, d.dir.Release(x.name, 0))
			}
			if len(d.files.data)+d.files.open > 0 || d.dir.Used() != 0 {
				return fmt.Sprintf("%s has %d files, %d open, and counts %d bytes", m, len(d.files.data), d.files.open, d.dir.Used())
			}
		}
		return ""
	}
	if !s.runUntil(patience, func() bool { return left() == "" }) {
		s.failf("at the end, %s", left())
	}
}
