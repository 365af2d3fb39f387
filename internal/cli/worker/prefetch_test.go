package worker

import (
	"testing"
	"time"
)

func TestPrefetchFollowsTheRate(t *testing.T) {
	for each, want := range map[time.Duration]int{time.Second: 1, 10 * time.Millisecond: 2, 10 * time.Microsecond: 2000} {
		var p prefetch
		if p.observe(1, 10, each); p.limit() != 1 {
			t.Errorf("at %v each, one answer earns %d", each, p.limit())
		}
		for range 5000 {
			p.observe(1, 10, each)
		}
		if got := p.limit(); got != want {
			t.Errorf("at %v each, prefetch is %d, want %d", each, got, want)
		}
	}
}

func TestPrefetchGrowsSlowlyThenFillsABuffer(t *testing.T) {
	var p prefetch
	var waited time.Duration
	for p.limit() < 4096 {
		if waited += p.patience(); waited <= 600*time.Millisecond && p.limit() > 3 {
			t.Fatalf("prefetch is %d after only %v", p.limit(), waited)
		}
		p.grow()
	}
	if waited > 1500*time.Millisecond {
		t.Errorf("filling a buffer took %v", waited)
	}
	if p.observe(2048, 4096, waited); p.limit() < 4096 || p.patience() > 10*time.Millisecond {
		t.Errorf("after a flush, prefetch is %d and patience %v", p.limit(), p.patience())
	}
}

func TestALongRecordEarnsNoPrefetch(t *testing.T) {
	var p prefetch
	p.grow()
	p.observe(1, 10, 30*time.Second)
	if p.limit() != 1 || p.patience() < time.Minute || p.flushAfter() < time.Hour {
		t.Errorf("prefetch is %d, patience %v, and the input is closed after %v", p.limit(), p.patience(), p.flushAfter())
	}
}
