package measure

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

const longestLatency = time.Hour

// Latencies is an HdrHistogram of durations, exact to three digits from a
// microsecond up. It is safe for concurrent use, and travels as text in JSON.
type Latencies struct {
	mu sync.Mutex
	h  *hdrhistogram.Histogram // microseconds
}

// NewLatencies returns an empty histogram.
func NewLatencies() *Latencies {
	return &Latencies{h: hdrhistogram.New(1, longestLatency.Microseconds(), 3)}
}

// Add records samples. One below zero, which clocks on two hosts can give,
// counts as zero.
func (l *Latencies) Add(samples ...time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, d := range samples {
		_ = l.h.RecordValue(min(max(d, 0), longestLatency).Microseconds()) // fails only out of range
	}
}

// Merge adds the samples of another histogram, which nobody else may be using.
func (l *Latencies) Merge(other *Latencies) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.h.Merge(other.h)
}

// Count returns the number of samples.
func (l *Latencies) Count() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.h.TotalCount()
}

// Percentile returns the latency that p percent of the samples do not exceed.
func (l *Latencies) Percentile(p float64) time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return time.Duration(l.h.ValueAtPercentile(p)) * time.Microsecond
}

// MarshalText implements encoding.TextMarshaler.
func (l *Latencies) MarshalText() ([]byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.h.Encode(hdrhistogram.V2CompressedEncodingCookieBase)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (l *Latencies) UnmarshalText(text []byte) (err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.h, err = hdrhistogram.Decode(text)
	return err
}
