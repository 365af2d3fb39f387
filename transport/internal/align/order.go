package align

import (
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// Order is a producer's part in alignment: the numbers of its barriers must rise on each of its
// channels, which are known by a K. The zero value is ready to use.
type Order[K comparable] struct {
	all     *wire.Event // the last for all channels
	each    map[K]int64 // for single ones, since then
	highest *wire.Event
}

// Check refuses an event that is numbered as a barrier and does not rise, on one channel or on all.
func (o *Order[K]) Check(e *wire.Event, channel K, all bool) error {
	if !e.Numbered() {
		return nil
	}
	last, known := o.each[channel]
	switch {
	case all && o.highest != nil:
		last, known = o.highest.Value, true
	case !known && o.all != nil:
		last, known = o.all.Value, true
	}
	if known && e.Value <= last {
		return fault.Errorf(fault.ErrInvalid, "barrier %d follows barrier %d, and their numbers must rise", e.Value, last)
	}
	return nil
}

// Note enters an event that has passed Check, and has been emitted.
func (o *Order[K]) Note(e *wire.Event, channel K, all bool) {
	if !e.Numbered() {
		return
	}
	if !o.Reached(e.Value) {
		o.highest = e
	}
	switch {
	case all:
		o.all, o.each = e, nil
	case o.each == nil:
		o.each = map[K]int64{channel: e.Value}
	default:
		o.each[channel] = e.Value
	}
}

// Reached reports whether any channel has had that barrier or a later one.
func (o *Order[K]) Reached(barrier int64) bool { return o.highest != nil && barrier <= o.highest.Value }
