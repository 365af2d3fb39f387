package link

import "time"

// A Cause is what holds a producer or a channel up.
type Cause uint8

// The causes.
const (
	NotBlocked Cause = iota
	NoCredit
	Watermark // or the link is down
	NoMemory
)

// Blocked is time spent held up, by cause.
type Blocked struct {
	Credit, Watermark, Pool time.Duration
}

// A stall adds up the time that something is held up.
type stall struct {
	cause Cause
	since time.Duration
	total Blocked
}

func (s *stall) set(cause Cause, now time.Duration) {
	if cause != s.cause {
		s.total, s.cause, s.since = s.read(now), cause, now
	}
}

// read includes the stall that is going on.
func (s *stall) read(now time.Duration) Blocked {
	total := s.total
	switch s.cause {
	case NoCredit:
		total.Credit += now - s.since
	case Watermark:
		total.Watermark += now - s.since
	case NoMemory:
		total.Pool += now - s.since
	}
	return total
}

func (s *stall) causeOr(other Cause) Cause {
	if s.cause == NotBlocked {
		return other
	}
	return s.cause
}
