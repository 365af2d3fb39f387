package credit

import "time"

// horizon is how much busy time a Rate remembers. It is long enough to average
// over a sleep or a scheduler's time slice, and short enough that a consumer
// which slows down is granted no more before its queue has drained.
const horizon = 50 * time.Millisecond

// A Rate estimates how fast a queue drains while there is something in it. Idle
// time is never reported to it, so idleness does not lower it.
type Rate struct {
	count, busy float64
}

// Observe notes that n items were drained in the given time.
func (r *Rate) Observe(n uint64, busy time.Duration) {
	r.count += float64(n)
	r.busy += float64(max(busy, 1))
	if r.busy > float64(horizon) {
		r.count *= float64(horizon) / r.busy
		r.busy = float64(horizon)
	}
}

// In returns how many items drain in d, or zero before the first observation.
func (r *Rate) In(d time.Duration) uint64 {
	if r.busy == 0 || d <= 0 {
		return 0
	}
	return uint64(min(r.count*float64(d)/r.busy+0.5, 1<<48))
}

// Split divides a consumer's window among its channels. Every channel gets the
// exclusive part. Each of those with a backlog gets the floating part as well.
// A part that would be below least is zero, since it would go unused.
func Split(window uint64, channels, backlogged int, least uint64) (exclusive, floating uint64) {
	if channels <= 1 {
		return window, 0
	}
	if exclusive = window / uint64(2*channels); exclusive < least {
		exclusive = 0
	}
	floating = (window - exclusive*uint64(channels)) / uint64(max(backlogged, 1))
	if exclusive+floating < least {
		floating = 0
	}
	return exclusive, floating
}
