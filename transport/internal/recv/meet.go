package recv

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An Origin is where a trunk comes from. It never changes.
type Origin struct {
	Exchange string
	Attempt  uint64
	From     fault.Endpoint
	Trunk    uint32
	// Producers is how many the exchange has, or zero if this one does not say.
	Producers int
	JoinAt    int64 // the barrier at which it joins them, or zero
	Added     bool  // its output did not begin with the trunk
}

func (o *Origin) String() string { return "producer " + o.From.String() }

// A Directory knows a node's inputs.
type Directory interface {
	// Find appends each consumer's input, or nil for one that is not open, or else returns
	// why the trunk is refused. Until Forget, it has the receiver meet those that open.
	Find(w *work.List, r *Receiver, o *Origin, consumers []int32, to []*Input) ([]*Input, error)
	Forget(r *Receiver, exchange string)
	// Abort gives up an exchange, up to an attempt.
	Abort(w *work.List, exchange string, attempt uint64, cause error)
}

// parking is the part of a Receiver that keeps channels until their inputs open.
type parking struct {
	waiting              map[string][]*trunk // by exchange
	parked, parkedTrunks int
	found                []*Input
	orphans              int
	orphaned             atomic.Bool
	expiry               work.Alarm
}

func (r *Receiver) open(w *work.List, f *wire.Frame) {
	m, err := f.Open()
	if f.ID == 0 || r.trunks[f.ID] != nil {
		err = fault.Errorf(fault.ErrProtocol, "it opens channel %d after %d", f.ID, r.lastTrunk)
	}
	if err != nil {
		r.breach(err)
		return
	}
	r.lastTrunk = max(r.lastTrunk, f.ID)
	t := &trunk{consumers: m.Consumers, Origin: &Origin{
		Exchange: m.Exchange, Attempt: m.Attempt, From: fault.Endpoint{Node: r.link.Name(), Subtask: m.Producer}, Trunk: f.ID,
		Producers: m.Producers, JoinAt: m.JoinAt, Added: m.Added,
	}}
	// A closed slot takes memory for as long as its trunk has an open one.
	channels := max(int(r.live.Load()), r.slots-maxClosed) + len(m.Consumers)
	err = r.check("takes at most %d %s from one peer", channels, len(r.trunks)+1, 1)
	if err == nil {
		r.found, err = r.env.Directory.Find(w, r, t.Origin, m.Consumers, r.found[:0])
	}
	if err != nil {
		r.reporter.refuse(w, slotID{f.ID, wire.AllSlots}, fault.Message(err))
		return
	}
	t.slots = make([]slot, len(m.Consumers))
	for i, c := range m.Consumers {
		if c != wire.NoConsumer {
			t.slots[i].state = parked
			t.live++
		}
	}
	t.parked = t.live
	if t.live > 0 {
		r.trunks[f.ID], r.waiting[t.Exchange] = t, append(r.waiting[t.Exchange], t)
		r.parked, r.parkedTrunks = r.parked+t.live, r.parkedTrunks+1
		r.live.Add(int64(t.live))
		r.slots += len(t.slots)
	} else if len(r.waiting[t.Exchange]) == 0 {
		r.env.Directory.Forget(r, t.Exchange)
	}
	for i, input := range r.found {
		if input == nil {
			continue
		}
		if !input.opened.Load() { // older channels come first
			r.meet(w, t.Exchange, t.Attempt, int(m.Consumers[i]), input, t)
		}
		r.attach(w, t, uint16(i), input)
	}
	clear(r.found)
	if err := r.check("lets at most %d %s from one peer wait for their inputs", r.parked, r.parkedTrunks, 2); err != nil {
		r.expel(w, t, fault.Message(err))
	}
}

// check holds counts against a part of the limits.
func (r *Receiver) check(text string, channels, trunks, part int) error {
	var limit int
	var what string
	switch {
	case r.local:
		return nil
	case channels > r.env.MaxChannels/part:
		limit, what = r.env.MaxChannels/part, "channels"
	case trunks > r.env.MaxTrunks/part:
		limit, what = r.env.MaxTrunks/part, "outputs' channels"
	default:
		return nil
	}
	return fault.Errorf(fault.ErrLimit, "node %q "+text, r.env.Name, limit, what)
}

// attach joins a parked channel to its input, if that will have it.
func (r *Receiver) attach(w *work.List, t *trunk, i uint16, input *Input) {
	var a *account
	if in := r.inletFor[input]; in != nil {
		a = in.account
	}
	ch, err := input.attach(w, r, a, t.Origin, i)
	switch {
	case errors.Is(err, errLater):
		return
	case err != nil:
		r.refuse(w, t, i, fault.Message(err))
		return
	}
	s := &t.slots[i]
	empty := s.state == parkedEnded
	*s = slot{r.enter(ch.account).place, ch.tag, open}
	r.declare(w, t, s)
	if empty {
		r.endSlot(w, t, s, 0)
	}
	r.unpark(t)
	if r.over {
		r.close(w, t, i, fault.ErrPeerLost)
	}
}

func (r *Receiver) refuse(w *work.List, t *trunk, i uint16, why *wire.Abort) {
	r.reporter.refuse(w, slotID{t.Trunk, i}, why)
	r.close(w, t, i, nil)
}

// expel refuses the parked channels of a trunk.
func (r *Receiver) expel(w *work.List, t *trunk, why *wire.Abort) {
	whole := t.parked == len(t.slots)
	if whole {
		r.reporter.refuse(w, slotID{t.Trunk, wire.AllSlots}, why)
	}
	for i := range t.slots {
		switch s := &t.slots[i]; {
		case s.state == closed || s.inlet != 0:
		case whole:
			r.close(w, t, uint16(i), nil)
		default:
			r.refuse(w, t, uint16(i), why)
		}
	}
}

func (r *Receiver) unpark(t *trunk) {
	r.parked--
	if r.orphans > 0 && r.parked < r.orphans {
		r.env.orphans.Add(int64(r.parked - r.orphans))
		r.orphans = r.parked
	}
	t.parked--
	if t.parked > 0 {
		return
	}
	r.parkedTrunks--
	t.consumers = nil
	// Trunks mostly leave at one end of the list. The rest go when an input next opens,
	// or when they outnumber those that stay.
	all := r.waiting[t.Exchange]
	for len(all) > 0 && all[0].parked == 0 {
		all = all[1:]
	}
	for len(all) > 0 && all[len(all)-1].parked == 0 {
		all = all[:len(all)-1]
	}
	if len(all) > 2*r.parkedTrunks {
		all = slices.DeleteFunc(slices.Clone(all), func(t *trunk) bool { return t.parked == 0 })
	}
	r.waiting[t.Exchange] = all
	if len(all) == 0 {
		delete(r.waiting, t.Exchange)
		r.env.Directory.Forget(r, t.Exchange)
	}
}

// Meet offers an input that has opened the channels that wait for it.
func (r *Receiver) Meet(w *work.List, exchange string, attempt uint64, subtask int, input *Input) {
	r.locked(func(w *work.List) { r.meet(w, exchange, attempt, subtask, input, nil) })(w)
}

func (r *Receiver) meet(w *work.List, exchange string, attempt uint64, subtask int, input *Input, except *trunk) {
	for _, t := range r.waiting[exchange] {
		if t == except || t.parked == 0 || t.Attempt != attempt {
			continue
		}
		i := subtask - int(t.consumers[0])
		if i < 0 || i >= len(t.consumers) || int(t.consumers[i]) != subtask {
			i = slices.Index(t.consumers, int32(subtask))
		}
		if i < 0 || t.slots[i].state == closed || t.slots[i].inlet != 0 {
			continue
		}
		r.attach(w, t, uint16(i), input)
		if r.over { // an orphan that is not wanted is of another run, whose producer is back
			r.close(w, t, uint16(i), nil)
		}
	}
}

// Expel refuses the channels of an exchange that wait for inputs, up to an attempt.
func (r *Receiver) Expel(w *work.List, exchange string, attempt uint64, cause error) {
	why := fault.Message(cause)
	r.locked(func(w *work.List) {
		for _, t := range r.waiting[exchange] {
			if t.parked > 0 && t.Attempt <= attempt {
				r.expel(w, t, why)
			}
		}
	})(w)
}

// Over reports whether the link has ended, so that only orphans are left. Anyone may call it.
func (r *Receiver) Over() bool { return r.orphaned.Load() }

// adopt keeps, for a while, a parked channel of a departing peer that has ended empty. An
// input that opens late then ends at once, instead of waiting for a producer that finished
// without it.
func (r *Receiver) adopt(w *work.List, s *slot) bool {
	if s.state != parkedEnded || int(r.env.orphans.Load()) >= r.env.MaxTrunks/2 {
		return false
	}
	r.orphans++
	if r.orphans == 1 {
		r.orphaned.Store(true)
		r.expiry.Task = r.locked(func(w *work.List) {
			for _, id := range slices.Sorted(maps.Keys(r.trunks)) {
				r.expel(w, r.trunks[id], new(wire.Abort))
			}
		})
		r.expiry.Set(w, w.Now+r.env.OrphanTime)
	}
	r.env.orphans.Add(1)
	return true
}

func (r *Receiver) abort(w *work.List, f *wire.Frame) {
	m, err := f.AbortExchange()
	r.breach(err)
	if err == nil {
		r.env.Directory.Abort(w, m.Exchange, m.Attempt, &fault.Remote{Who: fmt.Sprintf("node %q", r.link.Name()), Abort: m.Abort})
	}
}
