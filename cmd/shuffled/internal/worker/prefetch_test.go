package worker

import (
	"testing"
	"time"
)

// A model is a process that answers some of the records it has, after some time.
type model func(owed int) (count int, took time.Duration)

// play feeds a model so many records, and returns how often it answered and the most
// that it had at once.
func play(p *prefetch, m model, records int) (calls, most int) {
	now := time.Unix(0, 0)
	for owed := 0; records > 0; calls++ {
		owed += p.room(owed)
		most = max(most, owed)
		count, took := m(owed)
		now = now.Add(took)
		p.answered(count, owed, 10*count, took, now)
		owed, records = owed-count, records-count
	}
	return calls, most
}

func TestPrefetchFollowsTheRate(t *testing.T) {
	for each, want := range map[time.Duration][2]int{time.Second: {1, 2}, 30 * time.Millisecond: {1, 2}, 10 * time.Microsecond: {1500, 2100}} {
		p := newPrefetch(0)
		if _, most := play(&p, func(int) (int, time.Duration) { return 1, each }, 20_000); most < want[0] || most > want[1] {
			t.Errorf("at %v each, it had up to %d records, want from %d to %d", each, most, want[0], want[1])
		}
	}
}

func TestPrefetchFindsOutThatRecordsShareARoundTrip(t *testing.T) {
	for _, trip := range []time.Duration{time.Millisecond, 15 * time.Millisecond, 300 * time.Millisecond, time.Minute} {
		p := newPrefetch(0)
		if calls, _ := play(&p, func(owed int) (int, time.Duration) { return owed, trip }, 1000); calls > 20 {
			t.Errorf("1000 records took %d round trips of %v", calls, trip)
		}
	}
}

func TestPrefetchFallsWhenAProcessSlowsDown(t *testing.T) {
	p := newPrefetch(0)
	play(&p, func(int) (int, time.Duration) { return 1, time.Microsecond }, 50_000)
	play(&p, func(int) (int, time.Duration) { return 1, time.Second }, 50)
	if p.limit > 2 {
		t.Errorf("the limit is still %d", p.limit)
	}
}

func TestPrefetchSoonFillsABuffer(t *testing.T) {
	p, owed := newPrefetch(0), 1
	var waited time.Duration
	for ; owed < 4096; owed += p.room(owed) {
		waited += p.patience
		p.grow(owed)
	}
	if waited > time.Second || !p.hoards() {
		t.Errorf("filling a buffer took %v, and hoards is %v", waited, p.hoards())
	}
	if p.answered(3000, owed, 8192, 0, time.Now()); p.room(owed-3000)+owed-3000 < 3000 || p.flushAfter() > time.Second {
		t.Errorf("after a flush, the limit is %d, and the input is closed after %v", p.limit, p.flushAfter())
	}
}

func TestALongRecordEarnsNoPrefetch(t *testing.T) {
	p := newPrefetch(0)
	p.grow(1)
	p.grow(2)
	p.answered(1, 4, 10, 30*time.Second, time.Now())
	if p.flushed(0); p.room(3) > 0 || p.patience < time.Minute || p.flushAfter() < 30*time.Minute {
		t.Errorf("the limit is %d, patience %v, and the input is closed after %v", p.limit, p.patience, p.flushAfter())
	}
}

func TestTheLastWordsOfACrashEarnNoPatience(t *testing.T) {
	p := newPrefetch(0)
	p.answered(6, 64, 12, time.Second, time.Now())
	if p.crashed(); p.prompt || p.patience > firstPatience {
		t.Errorf("prompt is %v, and patience %v", p.prompt, p.patience)
	}
}

func TestRetryDelaysDoubleAndNeverOverflow(t *testing.T) {
	for crashes, want := range map[int]time.Duration{1: time.Second, 2: 2 * time.Second, 5: 16 * time.Second, 40: forever / 2, 1000: forever / 2} {
		if got := retryDelay(time.Second, crashes); got != want {
			t.Errorf("after %d crashes the delay is %v, want %v", crashes, got, want)
		}
	}
}
