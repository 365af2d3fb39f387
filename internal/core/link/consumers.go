package link

// SetConsumers makes channel i the one to to[i]. Channels to others end after
// what they have been given. Any goroutine may call it once SetPolicy has been.
func (o *Output) SetConsumers(to []Endpoint) error {
	o.node.lock()
	defer o.node.unlock()
	if err := o.usable(); err != nil {
		return err
	}
	return o.setConsumers(to)
}

func (o *Output) setConsumers(to []Endpoint) error {
	old := make(map[Endpoint]*outChan, len(o.channels))
	for _, ch := range o.channels {
		old[ch.to] = ch
	}
	next := make([]*outChan, len(to))
	var added []*outChan
	for i, e := range to {
		if next[i] = old[e]; next[i] != nil {
			delete(old, e)
			continue
		}
		ch, err := o.newChannel(e)
		if err != nil {
			for _, ch := range added {
				ch.stopKeeping()
			}
			return err
		}
		next[i], added = ch, append(added, ch)
	}
	if o.policy == nil {
		o.seal(&o.allLane)
	}
	previous := o.channels
	o.channels = next
	for _, ch := range previous {
		if old[ch.to] != nil {
			o.retire(ch)
		}
	}
	// Each producer starts at a different consumer, so that their first records
	// do not all go to the one that answers first.
	for i := range added {
		added[(i+o.cfg.Subtask)%len(added)].start()
	}
	o.schedule()
	return nil
}

func (o *Output) retire(ch *outChan) {
	if o.policy == nil {
		o.seal(&ch.lane)
	}
	ch.removed = true
	if ch.state == closed {
		ch.stopKeeping()
		return
	}
	o.retiring = append(o.retiring, ch)
	ch.end()
}

// Consumers returns each channel's consumer. Any goroutine may call it.
func (o *Output) Consumers() []Endpoint {
	o.node.lock()
	defer o.node.unlock()
	to := make([]Endpoint, len(o.channels))
	for i, ch := range o.channels {
		to[i] = ch.to
	}
	return to
}

// Declare says how the output routes. Each consumer hears the first declaration
// in force while its channel is open.
func (o *Output) Declare(text string) error {
	o.node.lock()
	defer o.node.unlock()
	if err := o.usable(); err != nil {
		return err
	}
	first := o.declared == ""
	o.declared = text
	for _, ch := range o.channels {
		if first && ch.state != closed && !ch.endSent {
			ch.declare()
		}
	}
	return nil
}
