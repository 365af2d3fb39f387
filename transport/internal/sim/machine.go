package sim

import (
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A machine is one life of a node, and its [node.Host].
type machine struct {
	w       *world
	cfg     node.Config
	buffers int
	size    int // of a buffer
	node    *node.Node

	slabs, slabSize int

	dialsOnly bool
	blocking  bool // its driver waits for the kernel, as the net.Conn driver does

	timer   uint64 // counts the calls of SetTimer, since only the last holds
	sockets []*socket
	closed  <-chan struct{} // nil until the node is told to close
	dead    bool
	crashed bool // so nothing more is asked of its memory
	quiet   bool // dials to it go unanswered once it is dead
}

// boot starts a node, in place of any other of its name.
func (w *world) boot(m machine) *machine {
	m.w = w
	m.start()
	if i := slices.Index(w.machines, w.machine(m.cfg.Name)); i >= 0 {
		w.retired = append(w.retired, w.machines[i])
		w.machines[i] = &m
	} else {
		w.machines = append(w.machines, &m)
	}
	return &m
}

// start makes the node anew from the machine's settings.
func (m *machine) start() {
	m.cfg.Pool, m.cfg.Logger = buffer.NewPool(int64(m.buffers*m.size), m.size), slog.New(slog.DiscardHandler)
	if trace := m.w.Trace; trace != nil {
		handler := slog.NewTextHandler(trace, &slog.HandlerOptions{Level: slog.LevelDebug, ReplaceAttr: dropTime})
		m.cfg.Logger = slog.New(handler).With("node", m.cfg.Name)
	}
	m.cfg.BufferSize, m.cfg.Slabs = m.size, memory.NewSlabs(m.slabs, m.slabSize)
	m.node = node.New(m.cfg, m)
	if m.w.withoutHelp {
		// Trying everything again would hide a lost wake-up. Only memory that is tied up
		// in idle credit has to wait for the chores.
		m.node.Registry.SetChores(func(_ *work.List, usual func()) {
			if _, inputs := m.node.Registry.Subtasks(); !m.w.withoutHelp || slices.ContainsFunc(inputs, (*recv.Input).Stuck) {
				m.w.withoutHelp = false // the chores count on more to follow
				usual()
			}
		})
	}
}

func dropTime(_ []string, a slog.Attr) slog.Attr {
	if a.Key == slog.TimeKey {
		return slog.Attr{}
	}
	return a
}

func (w *world) machine(name string) *machine {
	for _, m := range w.machines {
		if m.cfg.Name == name {
			return m
		}
	}
	return nil
}

func (m *machine) String() string { return m.cfg.Name }

func (m *machine) Now() time.Duration { return m.w.now }

func (m *machine) Go(f func()) {
	m.w.soon(func() {
		if !m.crashed {
			f()
		}
	})
}

func (m *machine) Random() uint64      { return m.w.rng.Uint64() }
func (m *machine) Dial(d *stream.Dial) { m.w.soon(func() { m.dial(d) }) }

func (m *machine) SetTimer(at time.Duration) {
	m.timer++
	timer := m.timer
	m.w.after(at-m.w.now+time.Duration(m.w.rng.IntN(50_000)), func() {
		if !m.dead && m.timer == timer {
			m.node.Clock.Tick()
		}
	})
}

// connect keeps a link up to each of the others, for those that cannot dial m.
func (m *machine) connect() {
	for _, other := range m.w.machines {
		if name := other.cfg.Name; other != m {
			w := m.node.Clock.Begin()
			m.node.Links.Watch(name, 1)
			m.node.Links.Link(w, name).Dial(w)
			w.Finish()
		}
	}
}

// close does what transport.Node.Close does, and calls then with whether the
// peers had all taken their leave in time.
func (m *machine) close(then func(graceful bool)) {
	if m.dead || m.closed != nil {
		return
	}
	m.w.tracef("%s closes", m)
	m.closed = m.node.Close()
	deadline, wait := m.w.now+m.cfg.Liveness, 100*time.Microsecond
	var look func()
	look = func() {
		graceful := isClosed(m.closed)
		if !graceful && m.w.now < deadline {
			wait *= 2
			m.w.after(min(wait, deadline-m.w.now), look)
			return
		}
		if m.node.Kill(); !isClosed(m.closed) {
			m.w.failf("%s is still open after Kill", m)
		}
		m.stop()
		then(graceful)
	}
	m.w.soon(look)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// crash ends the process. A quiet crash is that of the whole machine, which sends
// no reset.
func (m *machine) crash(quiet bool) {
	m.w.tracef("%s crashes (quietly: %v)", m, quiet)
	m.crashed, m.quiet = true, quiet
	for _, s := range m.sockets {
		s.severed = s.severed || quiet
	}
	m.stop()
}

func (m *machine) stop() {
	m.dead = true
	for _, s := range slices.Clone(m.sockets) {
		s.shut(errStopped)
	}
}

// leak describes what the node still holds, or returns "" if it is whole.
func (m *machine) leak() string {
	if m.crashed {
		return ""
	}
	pool, s := m.cfg.Pool.Stats(), m.node.Stats(false)
	if lent := m.cfg.Slabs.Lent(); lent > 0 {
		return fmt.Sprintf("%s holds %d slabs", m, lent)
	}
	if pool.InUse+pool.Guaranteed+pool.Borrowed+s.LargeBytes+len(s.Inputs)+len(s.Outputs) == 0 {
		return ""
	}
	return fmt.Sprintf("%s holds %+v, %d bytes of large records, %d inputs and %d outputs", m, pool, s.LargeBytes, len(s.Inputs), len(s.Outputs))
}
