package credit

import "time"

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
