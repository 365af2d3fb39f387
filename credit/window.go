package credit

import (
	"time"
)

// scaled adjusts a size that suits the default to a latency that is set.
func scaled(size int, latency time.Duration) int {
	if latency == 0 {
		return size
	}
	return int(max(1, min(float64(size)*float64(latency)/float64(MaxLatency), 1<<30)))
}

// sizer is the part of a Lender that sizes windows.
type sizer struct {
	Latency    time.Duration // zero to find it
	BufferSize int
	Encrypted  bool
	Crowd      int  // inputs of this exchange on the node
	Missing    bool // some producers have yet to open

	recordRate, byteRate Rate
	drained              Amount
	traffic              Rate // bytes by the wall clock

	extra    time.Duration // beyond MinLatency
	waitedAt time.Duration // when a producer last ran out of records' credit
	lost     time.Duration // spent dry for that reason, since the last review
	longest  time.Duration // of those spells

	reviewAt      time.Duration
	reviewedBytes uint64
}

// Observe notes that the consumer has read so much in the given time.
func (s *sizer) Observe(read Amount, busy time.Duration) {
	s.recordRate.Observe(read.Records, busy)
	s.byteRate.Observe(read.Bytes, busy)
	s.drained = s.drained.Plus(read)
}

// Rate returns the records that the consumer reads in a second while it has any.
func (s *sizer) Rate() float64 { return float64(s.recordRate.In(time.Hour)) / time.Hour.Seconds() }

func (s *sizer) latency() time.Duration {
	if s.Latency != 0 {
		return s.Latency
	}
	return MinLatency + s.extra
}

// ranDry notes a spell with nothing to read. It is the window's fault if the window had
// just been holding a producer back: a longer one would have had those records here.
func (s *sizer) ranDry(since, now time.Duration) {
	if spell := now - since; s.waitedAt != 0 && s.waitedAt > since-2*s.latency() && spell < 2*MaxLatency {
		s.lost += spell
		s.longest = max(s.longest, spell)
	}
}

// reviewDue reports whether a review is due, and if so does the sizer's part of it.
func (s *sizer) reviewDue(now, rtt time.Duration) bool {
	period := now - s.reviewAt
	if period < max(reviewPeriod, 2*s.Latency)+2*rtt-reviewPeriod/10 {
		return false
	}
	s.traffic = Rate{}
	s.traffic.Observe(s.drained.Bytes-s.reviewedBytes, period)
	if s.lost > period/dryPart {
		s.extra = min(s.extra+s.longest, MaxLatency-MinLatency)
	} else {
		s.extra -= s.extra / latencyDecay
	}
	s.reviewAt, s.reviewedBytes, s.lost, s.longest = now, s.drained.Bytes, 0, 0
	return true
}

// Wants returns how many bytes of credit the input has use for memory to back, beside what it has
// set aside. A little over the window leaves room for a frame that has to be asked for. It goes
// only as far as there is evidence of its use, which is what the consumer has read, so that the
// first inputs to open leave memory for the rest.
func (s *sizer) Wants(rtt time.Duration, aside, read uint64) uint64 {
	size := uint64(s.BufferSize)
	return min(s.bytes(rtt)+aside+2*size, max(trust*read, size))
}

// bytes returns the credit that the input would like to have out, on links with the
// given round trip.
func (s *sizer) bytes(rtt time.Duration) uint64 {
	bytes := min(max(crowdWindow/max(s.Crowd, 1), minWindow, int(s.traffic.In(busyWindow+s.extra))), maxWindow)
	if s.Latency != 0 {
		bytes = max(scaled(bytes, s.Latency), min(bytes, 2*s.BufferSize))
	}
	if s.Encrypted {
		bytes *= 2 // data spends longer between the two ends, being worked on
	}
	if rtt < longLink {
		return uint64(bytes)
	}
	// A consumer's own speed says what it could take, but a crowd shares one link.
	return uint64(bytes) + max(s.byteRate.In(2*rtt)/uint64(max(s.Crowd/4, 1)), min(s.traffic.In(2*rtt), s.byteRate.In(2*rtt)))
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

// recordWindow returns the records that the consumer reads in its latency and a round trip.
func (s *sizer) recordWindow(rtt time.Duration) uint64 {
	// A rate is trusted only as far as there is evidence for it. The first
	// records may have been quick by chance, or only gone into a pipe.
	d := min(s.drained.Records, 1<<40)
	return min(s.recordRate.In(s.latency()+rtt), 1+min(d, 32)*d/4)
}

// windows returns the exclusive and floating credit for an account.
func (l *Lender) windows(rtt time.Duration) (exclusive, floating Amount) {
	accounts, most := len(l.accounts), l.capacity
	if l.Missing {
		accounts++
	}
	if accounts > 1 {
		most -= min(most/2, uint64(l.BufferSize)) // so that one that has none can get a frame in
	}
	exclusive.Bytes, floating.Bytes = Split(min(l.bytes(rtt), most), accounts, l.hungry, minStanding)
	exclusive.Records, floating.Records = Split(l.recordWindow(rtt), accounts, l.hungry, 0)
	return exclusive, floating
}

func (l *Lender) resize(a *Account) {
	w, floating := l.windows(a.RTT)
	if a.hungry {
		w.Bytes += floating.Bytes
		w.Records += floating.Records
		// Two frames keep it busy, if that is no more than its part of the memory.
		if two := 2 * a.frame; two > w.Bytes && two <= l.capacity/uint64(2*l.hungry) {
			w.Bytes = two
		}
	}
	// A limit never falls, so one far beyond what the bytes allow would go on
	// admitting records long after the consumer had slowed down.
	a.timed = true
	if bytes := l.byteRate.In(time.Minute); bytes > 0 {
		perByte := float64(l.recordRate.In(time.Minute)) / float64(bytes)
		most := uint64(2 * perByte * float64(max(w.Bytes, uint64(l.BufferSize))))
		w.Records, a.timed = min(w.Records, most), float64(w.Records) < perByte*float64(w.Bytes)
	}
	if l.stalled || w.Records == 0 {
		w.Records = 1
	}
	a.Window = w
}
