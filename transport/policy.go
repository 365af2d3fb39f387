package transport

import "github.com/shuffled/shuffled/transport/internal/balance"

// An Offer is a channel that has credit for unbound records now.
type Offer struct {
	// Channel is the channel's index.
	Channel int
	// Credit is how many frames the consumer has room for, at least 1. Each
	// consumer sizes its frames by its own speed, so equal credit means an equal
	// wait, and an idle consumer has as much as any other.
	Credit int
	// Records is the most records that one of its frames takes.
	Records int
	// Local is true if the consumer is on this node.
	Local bool
}

// A Policy picks the channel for the next frame of unbound records, and returns
// its position among the offers. There is at least one, and they are in order of
// channel. It runs on any goroutine, one call at a time for each node, while the
// output is locked: it must be quick, and neither keep offers nor call the node.
type Policy func(offers []Offer) int

// SetPolicy makes the output load-routed, before its first record. From then on it
// takes only records for [Any]. They wait in one queue, and the policy binds them
// to a channel only when that can send them.
//
// Consumers may then come and go. One that is absent holds nothing up, as long as
// there is another; one that calls [Input.Leave] gets no more records. One that
// stays absent for 64 events is kept only the last of each kind.
func (o *Output) SetPolicy(policy Policy) error {
	err := o.reserved.none()
	if policy == nil {
		err = invalid("the policy is nil")
	}
	if err == nil {
		var offers []Offer
		err = o.core.SetPolicy(func(from []balance.Offer) int {
			offers = offers[:0]
			for _, offer := range from {
				offers = append(offers, Offer(offer))
			}
			return policy(offers)
		})
	}
	if err == nil && !o.balanced { // from now on SetConsumers may read it from any goroutine
		o.balanced = true
	}
	return o.id.wrap(err)
}
