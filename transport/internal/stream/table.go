package stream

import (
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Table is a node's links. Its lock is off the path of frames.
type Table struct {
	cfg     Config
	clock   *work.Clock
	host    Host
	slabs   *memory.Slabs
	newUser func(*Link) User

	mu      sync.Mutex
	byName  map[string]*Link
	links   []*Link        // beside the map, to keep every run repeatable
	watched map[string]int // peers to stay connected to, by how many have asked
	closing bool
	closed  chan struct{}
}

// NewTable returns a table without links. newUser must take no lock.
func NewTable(cfg Config, clock *work.Clock, host Host, slabs *memory.Slabs, newUser func(*Link) User) *Table {
	return &Table{
		cfg: cfg, clock: clock, host: host, slabs: slabs, newUser: newUser,
		byName: map[string]*Link{}, watched: map[string]int{}, closed: make(chan struct{}),
	}
}

// Link returns the link to a node, starting one if need be, or nil if the table is closing.
func (t *Table) Link(w *work.List, name string) *Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.link(w, name)
}

// Existing returns the link to a node, or nil.
func (t *Table) Existing(name string) *Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.existing(name)
}

func (t *Table) existing(name string) *Link {
	if l := t.byName[name]; l != nil && !l.gone.Load() {
		return l
	}
	return nil
}

func (t *Table) link(w *work.List, name string) *Link {
	if l := t.existing(name); l != nil || t.closing {
		return l
	}
	l := &Link{table: t, cfg: &t.cfg, name: name, incarnation: t.host.Random() | 1, downAt: w.Now}
	l.gate, l.alarm.Task, l.lazy.Task, l.user = t.cfg.Gate, work.Func(l.chores), work.Func(l.flushLate), t.newUser(l)
	l.trouble.Store(&errNotTried)
	l.watched.Store(t.watched[name] > 0)
	if old := t.byName[name]; old != nil { // it has ended, so its fields are at rest
		l.attempts, l.dialAt = old.attempts, w.Now+t.pause(old.attempts)
		l.trouble.Store(old.trouble.Load())
	}
	t.byName[name], t.links = l, append(t.links, l)
	l.alarm.Set(w, w.Now+work.ChorePeriod)
	return l
}

// find returns the link for a peer that has called, or why there is none.
func (t *Table) find(w *work.List, name string, mayStart bool) (*Link, string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	switch l := t.existing(name); {
	case l != nil:
		return l, ""
	case !mayStart:
		return nil, forgotten
	case len(t.links) >= MaxPeers:
		return nil, fmt.Sprintf("it has its limit of %d peers", MaxPeers)
	}
	return t.link(w, name), "it is closing"
}

func (t *Table) remove(w *work.List, l *Link) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.watched[l.name] > 0 {
		if next := t.link(w, l.name); next != nil {
			next.alarm.Set(w, w.Now)
		}
	}
	if t.byName[l.name] == l {
		delete(t.byName, l.name)
	}
	t.links = without(t.links, l)
	if t.closing && len(t.links) == 0 {
		close(t.closed)
	}
}

// Links returns the present links.
func (t *Table) Links() []*Link {
	t.mu.Lock()
	defer t.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(t.links), func(l *Link) bool { return l.gone.Load() })
}

// Watch adds to the reasons for staying connected to a peer, or takes from them.
func (t *Table) Watch(name string, by int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.watched[name] += by
	if t.watched[name] <= 0 {
		delete(t.watched, name)
	}
	if l := t.byName[name]; l != nil {
		l.watched.Store(t.watched[name] > 0)
	}
}

// Await returns ErrWouldBlock until the link is up, with why the last attempt failed.
// It then signals ready when that may have changed.
func (l *Link) Await(w *work.List, ready chan<- struct{}) (cause, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch cause = l.lastErr(); {
	case l.conn != nil:
		return nil, nil
	case l.gone.Load():
		w.Signal(ready)
	case errors.Is(cause, fault.ErrMismatch):
		return nil, cause
	}
	l.watchers = append(without(l.watchers, ready), ready)
	l.redial(w)
	return cause, fault.ErrWouldBlock
}

// Disregard takes back a ready channel given to Await.
func (l *Link) Disregard(ready chan<- struct{}) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.watchers = without(l.watchers, ready)
}

func (l *Link) wakeWatchers(w *work.List) {
	for _, ready := range l.watchers {
		w.Signal(ready)
	}
	l.watchers = nil
}

// Close starts no more links. The returned channel is closed once all have ended.
func (t *Table) Close() <-chan struct{} {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closing && len(t.links) == 0 {
		close(t.closed)
	}
	t.closing = true
	return t.closed
}

func without[T comparable](s []T, v T) []T {
	return slices.DeleteFunc(s, func(e T) bool { return e == v })
}
