package send

import (
	"slices"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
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
	if o.route.binds() {
		o.sealAll(w)
	}
	previous := o.channels
	for _, ch := range previous {
		ch.index = -1
	}
	o.channels = make([]*channel, len(to))
	for i, e := range to {
		o.channels[i] = old[e]
	}
	shares = o.openChannels(w, to, shares)
	o.active, o.wanted, o.begun = 0, 0, true
	for i, ch := range o.channels {
		ch.index = int32(i)
		if ch.role == member {
			o.active++
		}
		if ch.wanted() {
			o.wanted++
		}
	}
	if o.route.binds() {
		o.layOut()
	}
	for _, ch := range previous {
		if ch.index < 0 {
			ch.role = removed
			ch.end(w)
		}
	}
	o.advance(w)
	return nil
}

// openChannels fills the gaps in o.channels, and returns the shares that it has had no use for.
func (o *Output) openChannels(w *work.List, to []fault.Endpoint, shares []*buffer.Share) []*buffer.Share {
	var nodes []string
	added := map[string][]int32{} // indexes, by node
	for i, e := range to {
		if o.channels[i] != nil {
			continue
		}
		if added[e.Node] == nil {
			nodes = append(nodes, e.Node)
		}
		added[e.Node] = append(added[e.Node], int32(i))
	}
	// Each producer starts at a different node, so that their first records do not all go to the one
	// that answers first.
	for i := range nodes {
		node := nodes[(i+o.cfg.Subtask)%len(nodes)]
		for indexes := range slices.Chunk(added[node], wire.MaxSlots) {
			t := o.newTrunk(node, make([]int32, len(indexes)), w.Now)
			for slot, index := range indexes {
				ch := &t.channels[slot]
				o.channels[index], t.consumers[slot] = ch, int32(to[index].Subtask)
				if o.cfg.Reroute {
					shares[0].Join(o.cfg.Exchange)
					ch.sideline().keeper, shares = balance.NewKeeper(shares[0], o.env.BufferSize), shares[1:]
				}
			}
			t.connect(w)
			t.catchUp(w)
		}
	}
	return shares
}

// channel returns a channel that may be written to.
func (o *Output) channel(index int) (*channel, error) {
	switch {
	case index < 0 || index >= len(o.channels):
		return nil, fault.Errorf(fault.ErrInvalid, "channel %d is out of range: the output has %d", index, len(o.channels))
	case o.channels[index].role == stopped:
		return nil, fault.Errorf(fault.ErrInvalid, "channel %d has been ended", index)
	}
	return o.channels[index], nil
}

// Wanted reports whether a channel's consumer, or any for Any and All, still wants records. Any
// goroutine may call it.
func (o *Output) Wanted(index int) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	if index < 0 || o.err != nil {
		return o.err == nil && o.wanted > 0
	}
	return index < len(o.channels) && o.channels[index].wanted()
}

func (ch *channel) wanted() bool { return ch.role == member && ch.wish != enough }

func (o *Output) byConsumer() map[fault.Endpoint]*channel {
	all := make(map[fault.Endpoint]*channel, len(o.channels))
	for _, ch := range o.channels {
		all[ch.to()] = ch
	}
	return all
}

func countNew(to []fault.Endpoint, old map[fault.Endpoint]*channel) (n int) {
	for _, e := range to {
		if old[e] == nil {
			n++
		}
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
		share, err := take(balance.KeptBuffers)
		if err != nil {
			return shares, err
		}
		shares = append(shares, share)
	}
	return shares, nil
}

// End ends one channel ahead of the others.
func (o *Output) End(index int) error {
	w := o.lock()
	defer o.unlock(w)
	err := o.usable(w)
	if err == nil && !o.route.binds() {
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
	o.route = bound{o}
	o.active--
	if ch.wanted() {
		o.wanted--
	}
	ch.role = stopped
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
			t.declared = text
			t.want(w, toDeclare)
		}
	}
	return nil
}
