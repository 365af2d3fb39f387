package link

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/shuffled/shuffled/credit"
)

// TickWithoutHelp is Tick without the subtasks' periodic chores and a starved
// input's last resort, which would hide a lost wake-up by trying everything again.
// Only an output that waits out its grace for absent consumers is still looked at.
func TickWithoutHelp(n *Node) {
	n.lock()
	if n.choresAt != 0 && n.now >= n.choresAt {
		n.choresAt = 0
		for _, p := range slices.Clone(n.peers) {
			p.chores()
		}
		for _, o := range slices.Clone(n.outputs) {
			if o.opening > 0 && o.policy != nil {
				o.schedule()
			}
		}
		n.choresBy(n.now + chorePeriod)
	}
	n.unlock()
	n.Tick()
	for _, in := range n.starved {
		if in.stuckAt-n.now >= chorePeriod && in.longestRTT() < chorePeriod/4 {
			in.stuckAt += time.Hour
		}
	}
}

// An auditor collects the invariants that do not hold.
type auditor struct{ errs []error }

func (a *auditor) failf(format string, args ...any) {
	a.errs = append(a.errs, fmt.Errorf(format, args...))
}

func (a *auditor) count(what string, kept, found int) {
	if kept != found {
		a.failf("%s is kept as %d, and there are %d", what, kept, found)
	}
}

// Audit checks that every running total agrees with what it counts, that credit is
// backed by memory, and that the two ends of each channel agree on it.
func Audit(nodes []*Node) error {
	var a auditor
	for _, n := range nodes {
		a.node(n, nodes)
		if len(a.errs) > 0 {
			return fmt.Errorf("node %s: %w", n.cfg.Name, errors.Join(a.errs...))
		}
	}
	return nil
}

func (a *auditor) node(n *Node, nodes []*Node) {
	if s := n.cfg.Pool.Stats(); s.Guaranteed+s.Borrowed > s.Total || s.Allocated > s.Total {
		a.failf("the pool is overdrawn: %+v", s)
	}
	a.count("work left for unlock", 0, n.scheduled.Len()+len(n.signals)+len(n.flushes))
	if n.self.log.Len() > 0 && (!n.self.lazy || n.timerAt == 0) {
		a.failf("%d local frames wait, and no timer is set to deliver them", n.self.log.Len())
	}
	a.peer(n.self, n.self)
	for _, p := range n.peers {
		var other *peer
		for _, m := range nodes {
			if q := m.byName[n.cfg.Name]; q != nil && q.incarnation == p.remembers && q.remembers == p.incarnation {
				other = q
			}
		}
		a.peer(p, other)
	}
	for _, o := range n.outputs {
		a.output(o)
	}
	for _, in := range n.inputs {
		a.input(in)
	}
}

// peer checks one side of a link, and holds it against the other if that is known.
func (a *auditor) peer(p, other *peer) {
	queued := 0
	for i := p.written; i < p.log.Len(); i++ {
		queued += p.log.At(i).frame.Weight()
	}
	a.count("the bytes queued for a peer", p.queued, queued)
	if other == nil {
		return
	}
	if !p.local && (other.received < p.acked || other.received > p.highest) {
		a.failf("%s has received %d frames, of %d sent and %d acknowledged", p.name, other.received, p.highest, p.acked)
	}
	for _, out := range p.outs.all() {
		in := other.ins.get(out.id)
		if in == nil {
			continue
		}
		sent, got := &out.ledger, &in.ledger
		if exceeds(got.Spent(), sent.Spent()) || got.Epoch() > sent.Epoch() || out.confirmed > in.confirmed ||
			got.Epoch() == sent.Epoch() && exceeds(sent.Limit(), got.Limit()) {
			a.failf("channel %d to %s has the ledger %+v, and its consumer has %+v", out.id, p.name, *sent, *got)
		}
	}
}

func exceeds(a, b credit.Amount) bool { return a.Bytes > b.Bytes || a.Records > b.Records }

func (a *auditor) output(o *Output) {
	a.backlog(&o.shared)
	waiting := 0
	for _, ch := range o.allChannels() {
		a.backlog(&ch.queue)
		a.backlog(&ch.kept)
		if ch.state == opening {
			waiting++
		}
	}
	a.count("the channels opening", o.opening, waiting)
}

func (a *auditor) backlog(q *backlog) {
	records, bytes, events := 0, 0, 0
	for i := range q.Len() {
		s := q.At(i)
		records, bytes = records+s.records, bytes+len(s.data)
		if s.event != nil {
			events++
		}
	}
	a.count("a backlog's records", q.records, records)
	a.count("a backlog's bytes", q.bytes, bytes)
	a.count("a backlog's events", q.events, events)
}

func (a *auditor) input(in *Input) {
	var backed, hungry, open, aligned, outside int
	for _, ch := range in.channels {
		backed += int(ch.backed)
		hungry, open, aligned = hungry+one(ch.hungry), open+one(!ch.finished), aligned+one(ch.aligned)
		if have := ch.ledger.Available().Bytes; ch.backed > have {
			a.failf("%d bytes back credit for %d", ch.backed, have)
		}
		if ch.queue.Len() > 0 && !ch.blocked() && !ch.listed {
			a.failf("the channel from %s has something to read, and no turn", ch.from)
		}
		if ch.detached {
			continue
		}
		unreleased := uint64(0)
		if in.current.ch == ch {
			unreleased = in.current.item.cost
		}
		for i := range ch.queue.Len() {
			if it := ch.queue.At(i); it.event == nil {
				unreleased += it.cost
				outside += len(it.data) * one(it.block == nil)
			}
		}
		a.count("the credit spent and not released", int(ch.ledger.Spent().Bytes-ch.released.Bytes), int(unreleased))
	}
	a.count("the credit backed", int(in.backed), backed)
	a.count("the hungry channels", in.hungry, hungry)
	a.count("the open channels", in.open, open)
	a.count("the aligned channels", in.aligned, aligned)
	// A channel may have a rescued frame, and one that a break made arrive twice.
	if most := 2 * len(in.channels) * in.node.bufferSize; outside > most {
		a.failf("%d bytes are queued outside the pool, and %d may be", outside, most)
	}
	room := in.reserved * in.node.bufferSize
	if in.packing != nil {
		room += in.node.bufferSize - in.packed
	}
	if backed > room {
		a.failf("%d bytes of credit have %d of memory behind them", backed, room)
	}
}

func one(b bool) int {
	if b {
		return 1
	}
	return 0
}
