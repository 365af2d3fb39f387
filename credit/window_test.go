package credit

import (
	"testing"
	"time"
)

func TestAWindowStaysWithinTheCacheUnlessItIsBusyOrItsLinkIsLong(t *testing.T) {
	const kib, ms = 1 << 10, time.Millisecond
	for name, c := range map[string]struct {
		sizer
		rtt  time.Duration
		want uint64
	}{
		"alone":             {sizer{}, 0, 2048 * kib},
		"one of 64":         {sizer{Crowd: 64}, 0, 128 * kib},
		"one of very many":  {sizer{Crowd: 4096}, 0, 16 * kib},
		"a busy one":        {sizer{Crowd: 4096, traffic: draining(100e6)}, 0, 600_000},
		"under TLS":         {sizer{Encrypted: true}, 0, 4096 * kib},
		"a long latency":    {sizer{Latency: 100 * ms}, 0, 4096 * kib},
		"a short latency":   {sizer{Latency: 1, BufferSize: 32 * kib}, 0, 64 * kib},
		"the longest":       {sizer{Latency: 1 << 62}, 0, 1 << 30},
		"a short link":      {sizer{byteRate: draining(100e6)}, ms - 1, 2048 * kib},
		"a long link":       {sizer{byteRate: draining(100e6)}, ms, 2048*kib + 200_000},
		"that a crowd uses": {sizer{Crowd: 16, byteRate: draining(100e6)}, ms, 512*kib + 50_000},
	} {
		if got := c.bytes(c.rtt); got != c.want {
			t.Errorf("%s: the window is %d bytes, not %d", name, got, c.want)
		}
	}
}

func TestMemoryIsWantedOnlyAsFarAsItHasBeenUsed(t *testing.T) {
	s := sizer{BufferSize: 1000}
	for read, want := range map[uint64]uint64{0: 1000, 1000: 16_000, 1 << 40: 2<<20 + 2500} {
		if got := s.Wants(0, 500, read); got != want {
			t.Errorf("after %d bytes it wants %d, not %d", read, got, want)
		}
	}
}
