package link

import (
	"slices"
	"time"
)

const (
	// soon is how long anything waits for company before it is sent alone. The
	// Go runtime's timers are no finer on an idle process.
	soon = time.Millisecond
	// chorePeriod is how often deadlines are looked at.
	chorePeriod = 100 * time.Millisecond
)

// timers is the part of a Node that multiplexes its deadlines onto the host's
// one timer. A time of zero means none.
type timers struct {
	timerAt  time.Duration
	choresAt time.Duration
	lazy     []*peer   // have something to send soon
	paced    []*Output // have their part-filled chunks swept
	starved  []*Input  // have channels that wait for memory, and nothing to read
}

func (n *Node) wakeAt(at time.Duration) {
	if n.timerAt == 0 || at < n.timerAt {
		n.timerAt = at
		n.host.SetTimer(at)
	}
}

func (n *Node) choresBy(at time.Duration) {
	if n.choresAt == 0 || at < n.choresAt {
		n.choresAt = at
	}
	n.wakeAt(at)
}

// Tick does whatever has come due.
func (n *Node) Tick() {
	n.lock()
	defer n.unlock()
	n.timerAt = 0
	if n.choresAt != 0 && n.now >= n.choresAt {
		n.chores()
	}
	paced := len(n.paced)
	n.paced = slices.DeleteFunc(n.paced, func(o *Output) bool { return !o.sweep(paced) })
	n.starved = slices.DeleteFunc(n.starved, func(in *Input) bool { return !in.unstick() })
	for _, p := range n.lazy {
		p.lazy = false
		p.flushNow()
	}
	clear(n.lazy)
	n.lazy = n.lazy[:0]
	if n.choresAt != 0 {
		n.wakeAt(n.choresAt)
	}
}

func (n *Node) chores() {
	n.choresAt = 0
	for _, p := range slices.Clone(n.peers) {
		p.chores()
	}
	for _, o := range slices.Clone(n.outputs) {
		o.chores()
	}
	for _, in := range slices.Clone(n.inputs) {
		in.chores()
	}
	n.expireOrphans()
	if len(n.peers)+len(n.outputs)+len(n.inputs)+n.orphans.Len() > 0 {
		n.choresBy(n.now + chorePeriod)
	}
}

// overdue reports whether something that began at since has run out of time.
// A limit of zero or less never runs out.
func (n *Node) overdue(since, limit time.Duration) bool { return limit > 0 && n.now-since >= limit }
