package outbound

import (
	"slices"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// SetConsumers makes channel i the one to to[i]. Channels to others end after what they have
// been given. Any goroutine may call it once SetPolicy has been. take opens a share for each
// new channel of an output that reroutes.
func (o *Output) SetConsumers(to []fault.Endpoint, take func(int) (*buffer.Share, error)) error {
	shares, err := o.keeperShares(to, take)
	w := o.lock()
	defer o.unlock(w)
	defer func() {
		for _, s := range shares {
			s.Close()
		}
	}()
	if err == nil {
		err = o.usable(w)
	}
	if err != nil {
		return err
	}
	old := o.byConsumer()
	if o.cfg.Reroute && len(shares) < countNew(to, old) {
		return fault.Errorf(fault.ErrInvalid, "two calls are setting the output's consumers at once")
	}
	if o.policy == nil {
		o.sealAll(w)
	}
	previous := o.channels
	o.channels = make([]*channel, len(to))
	var nodes []string
	added := map[string][]int32{} // indexes, by node
	for i, e := range to {
		if o.channels[i] = old[e]; o.channels[i] == nil {
			if added[e.Node] == nil {
				nodes = append(nodes, e.Node)
			}
			added[e.Node] = append(added[e.Node], int32(i))
		}
	}
	for _, ch := range previous {
		ch.index = -1
	}
	// Each producer starts at a different node, so that their first records do not all go to
	// the one that answers first.
	for i := range nodes {
		node := nodes[(i+o.cfg.Subtask)%len(nodes)]
		for indexes := range slices.Chunk(added[node], wire.MaxSlots) {
			t := o.newTrunk(w, node, indexes)
			for slot, index := range indexes {
				ch := &t.channels[slot]
				o.channels[index], t.consumers[slot] = ch, int32(to[index].Subtask)
				if o.cfg.Reroute {
					shares[0].Join(o.cfg.Exchange)
					ch.sideline().keeper = &keeper{arena: memory.NewArena(shares[0], o.env.BufferSize, nil, nil), size: o.env.BufferSize}
					shares = shares[1:]
				}
			}
		}
	}
	o.active, o.wanted = 0, 0
	for i, ch := range o.channels {
		ch.index = int32(i)
		o.active += btoi(!ch.is(stopped))
		o.wanted += btoi(!ch.is(stopped | unwanted))
	}
	if o.policy == nil {
		o.layOut()
	}
	for _, ch := range previous {
		if ch.index < 0 {
			ch.flags |= removed
			ch.end(w)
		}
	}
	o.advance(w)
	return nil
}

func (o *Output) byConsumer() map[fault.Endpoint]*channel {
	all := make(map[fault.Endpoint]*channel, len(o.channels))
	for _, ch := range o.channels {
		all[ch.to()] = ch
	}
	return all
}

func countNew(to []fault.Endpoint, old map[fault.Endpoint]*channel) (n int) {
	for _, e := range to {
		n += btoi(old[e] == nil)
	}
	return n
}

func (o *Output) keeperShares(to []fault.Endpoint, take func(int) (*buffer.Share, error)) (shares []*buffer.Share, err error) {
	if !o.cfg.Reroute {
		return nil, nil
	}
	o.mu.Lock()
	n := countNew(to, o.byConsumer())
	o.mu.Unlock()
	for range n {
		share, err := take(keptBuffers)
		if err != nil {
			return shares, err
		}
		shares = append(shares, share)
	}
	return shares, nil
}

// end sends the end marker behind what the channel has been given.
func (ch *channel) end(w *work.List) {
	if o := ch.trunk.out; !ch.is(ending) {
		if ch.flags |= ending; o.chosen == ch {
			o.chosen = nil
		}
		ch.trunk.push(w, segment{kind: anEnd, target: ch})
	}
}

// End ends one channel ahead of the others.
func (o *Output) End(index int) error {
	w := o.lock()
	defer o.unlock(w)
	err := o.usable(w)
	if err == nil && o.policy != nil {
		err = fault.Errorf(fault.ErrInvalid, "a load-routed output ends a channel by leaving it out of SetConsumers")
	}
	if err != nil {
		return err
	}
	ch, err := o.channel(index)
	if err != nil {
		return err
	}
	o.harvestAll(w)
	o.active, o.wanted, o.bound = o.active-1, o.wanted-btoi(!ch.is(unwanted)), true
	ch.flags |= stopped
	ch.shutWay()
	ch.end(w)
	o.hurry(w, false)
	return nil
}

// Consumers returns each channel's consumer. Any goroutine may call it.
func (o *Output) Consumers() []fault.Endpoint {
	o.mu.Lock()
	defer o.mu.Unlock()
	to := make([]fault.Endpoint, len(o.channels))
	for i, ch := range o.channels {
		to[i] = ch.to()
	}
	return to
}

// Declare says how the output routes. Each consumer hears the first declaration in force
// while its channel is open.
func (o *Output) Declare(text string) error {
	w := o.lock()
	defer o.unlock(w)
	if err := o.usable(w); err != nil {
		return err
	}
	o.declared = text
	for _, t := range o.trunks {
		if t.declared == "" {
			t.declared, t.declaring = text, true
			t.post(w)
		}
	}
	return nil
}
