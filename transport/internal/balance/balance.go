// Package balance binds records that any consumer may take to a channel, as late as it can, and
// keeps them so that they can be bound again. It sees channels through two methods, and leaves the
// sending to them. The lock of their output guards all that is here.
package balance

import (
	"sync"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An Offer is a channel that could take unbound records now. Package transport documents the fields.
type Offer struct {
	Channel, Credit, Records int
	Local                    bool
}

// A Channel is one that records could be bound to. The zero value is none.
type Channel interface {
	comparable
	// Offer reports whether the channel would take records if it had credit, and how much it lately
	// had. It leaves the offer's index to the caller.
	Offer() (o Offer, takes bool)
	// Attend has the channel come for records, or else wait for credit.
	Attend(w *work.List)
}

// A Balancer picks the channel for the first of the unbound records.
//
// Credit is spent by the holder of each link's turn, so the policy picks among what the links have
// lately shown. The records stay in the queue until the chosen channel's link really sends them,
// and if it cannot, the policy picks again. That is what keeps them from a slow consumer.
type Balancer[C Channel] struct {
	Queue  *queue.Queue
	Policy func([]Offer) int
	// Choosing is held while the policy runs.
	Choosing *sync.Mutex

	offers []Offer
	chosen C
}

// Waiting reports whether the first in the queue is records.
func (b *Balancer[C]) Waiting() bool { return b.Queue.Len() > 0 && b.Queue.Front().HasRecords() }

// Choose runs the policy unless a channel has been chosen, and has the chosen one attend. Those
// without credit are sent to wait for it. mine is a channel that is attending, and whose turn it is
// at its account.
func (b *Balancer[C]) Choose(w *work.List, channels []C, mine C) error {
	var none C
	if b.chosen != none || !b.Waiting() {
		return nil
	}
	b.offers = b.offers[:0]
	for i, ch := range channels {
		switch o, takes := ch.Offer(); {
		case !takes:
		case o.Credit > 0 || ch == mine:
			o.Channel, o.Credit = i, max(o.Credit, 1)
			b.offers = append(b.offers, o)
		default:
			ch.Attend(w)
		}
	}
	if len(b.offers) == 0 {
		return nil
	}
	offer, err := b.Pick(b.offers)
	if err != nil {
		return err
	}
	b.chosen = channels[offer.Channel]
	if b.chosen != mine {
		b.chosen.Attend(w)
	}
	return nil
}

// Pick runs the policy.
func (b *Balancer[C]) Pick(offers []Offer) (Offer, error) {
	b.Choosing.Lock()
	defer b.Choosing.Unlock()
	i := b.Policy(offers)
	if i < 0 || i >= len(offers) {
		return Offer{}, fault.Errorf(fault.ErrInvalid, "the routing policy chose offer %d of %d", i, len(offers))
	}
	return offers[i], nil
}

// Withdraw undoes the choice if it is of this channel, and reports whether it was.
func (b *Balancer[C]) Withdraw(ch C) bool {
	chosen := b.chosen == ch
	if chosen {
		b.chosen = *new(C)
	}
	return chosen
}
