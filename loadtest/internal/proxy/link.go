package proxy

import (
	"sync"
	"sync/atomic"
	"time"
)

const (
	// queueTime is how far a reader may run ahead of a narrow link, as a
	// router's queue would let it. It also keeps the link busy, and its rate
	// exact, when a goroutine wakes late.
	queueTime = 10 * time.Millisecond
	// readsPerSecond cuts a narrow link's traffic fine enough to look smooth.
	readsPerSecond = 500
)

// link is what all connections of a proxy share. Any goroutine may use it.
type link struct {
	setting                  atomic.Pointer[setting]
	lanes                    [2]lane
	held, discarded, flipped atomic.Int64
}

// setting is immutable, so the data path reads it without a lock.
type setting struct {
	Faults
	replaced chan struct{} // closed when a newer setting is in force
}

func newLink() *link {
	l := new(link)
	l.setting.Store(&setting{replaced: make(chan struct{})})
	return l
}

func (l *link) now() *setting { return l.setting.Load() }

func (l *link) set(f Faults) {
	close(l.setting.Swap(&setting{f, make(chan struct{})}).replaced)
}

// readSize is the most that one read should take.
func (f Faults) readSize() int {
	if f.Bandwidth == 0 {
		return blockSize
	}
	return int(min(max(f.Bandwidth/readsPerSecond, 1), blockSize))
}

// lane is one direction of the link.
type lane struct {
	delivered atomic.Int64
	flips     atomic.Int64 // asked for and not yet made

	mu   sync.Mutex
	free time.Time // when the bytes booked so far will have left
}

// book takes the lane for n bytes and returns when the last of them leaves.
// Times follow from the bytes alone, so late timers do not add up to an error.
func (l *lane) book(n int, bandwidth int64) time.Time {
	now := time.Now()
	if bandwidth == 0 {
		return now
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.free.Before(now) {
		l.free = now
	}
	l.free = l.free.Add(time.Duration(int64(n) * int64(time.Second) / bandwidth))
	return l.free
}

// takeFlip reports whether the caller should flip a byte.
func (l *lane) takeFlip() bool {
	for {
		n := l.flips.Load()
		if n == 0 || l.flips.CompareAndSwap(n, n-1) {
			return n > 0
		}
	}
}
