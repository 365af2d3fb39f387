package worker

import (
	"testing"
	"time"
)

// A model is a process that answers some of the records it has, after some time. With a
// count of 0 it waits for more.
type model func(owed int) (count int, took time.Duration)

// A run is how a model has fared.
type run struct {
	calls, most int           // its answers, and the most records that it had at once
	stalled     time.Duration // its wait for more records
}

func play(p *prefetch, m model, records int) (r run) {
	now := later(time.Unix(0, 0), p.burstAt)
	for owed := 0; records > 0; {
		owed += p.room(owed)
		r.most = max(r.most, owed)
		count, took := m(owed)
		if count == 0 {
			r.stalled += p.waits.more
			now = now.Add(p.waits.more)
			p.nudge(owed)
			continue
		}
		now = now.Add(took)
		p.answered(count, took, now)
		owed, records = owed-count, records-count
		r.calls++
	}
	return r
}

func each(took time.Duration) model { return func(int) (int, time.Duration) { return 1, took } }

// batches answers once it has a whole batch, in so many pieces.
func batches(size, pieces int) model {
	left := 0
	return func(owed int) (int, time.Duration) {
		if left == 0 && owed < size {
			return 0, 0
		}
		left = (left + pieces - 1) % pieces
		return size / pieces, 50 * time.Millisecond
	}
}

func TestPrefetchFollowsTheRate(t *testing.T) {
	for took, want := range map[time.Duration][2]int{time.Second: {1, 2}, 30 * time.Millisecond: {1, 2}, 10 * time.Microsecond: {1500, 2100}} {
		p := newPrefetch(0, 0, 0)
		if r := play(&p, each(took), 20_000); r.most < want[0] || r.most > want[1] {
			t.Errorf("at %v each, it had up to %d records, want from %d to %d", took, r.most, want[0], want[1])
		}
	}
}

func TestPrefetchFindsOutThatRecordsShareARoundTrip(t *testing.T) {
	for _, trip := range []time.Duration{time.Millisecond, 15 * time.Millisecond, 300 * time.Millisecond, time.Minute} {
		p := newPrefetch(0, 0, 0)
		if r := play(&p, func(owed int) (int, time.Duration) { return owed, trip }, 1000); r.calls > 20 {
			t.Errorf("1000 records took %d round trips of %v", r.calls, trip)
		}
	}
}

func TestPrefetchFallsWhenAProcessSlowsDown(t *testing.T) {
	p := newPrefetch(0, 0, 0)
	play(&p, each(time.Microsecond), 50_000)
	play(&p, each(time.Second), 50)
	if p.limit > 2 {
		t.Errorf("the limit is still %d", p.limit)
	}
}

func TestABatchIsLearntOnce(t *testing.T) {
	lagging := func(owed int) (int, time.Duration) { return min(owed-1, 1), 50 * time.Millisecond }
	for name, m := range map[string]model{
		"a pair": batches(2, 1), "32": batches(32, 1), "32 in halves": batches(32, 2), "100 in quarters": batches(100, 4),
		"32 one by one": batches(32, 32), "a buffer": batches(4000, 1), "one answer short": lagging,
	} {
		p := newPrefetch(0, 0, 0)
		first, rest := play(&p, m, 16_000), play(&p, m, 160_000)
		if first.stalled > 20*time.Second || rest.stalled > 0 {
			t.Errorf("%s: it waited for %v at first, and then for %v", name, first.stalled, rest.stalled)
		}
	}
}

func TestAStatedBatchIsNeverWaitedFor(t *testing.T) {
	for _, pieces := range []int{1, 4, 32} {
		p := newPrefetch(0, 32, 0)
		if r := play(&p, batches(32, pieces), 32_000); r.stalled > 0 || r.most > 64 {
			t.Errorf("with answers in %d pieces: %+v", pieces, r)
		}
	}
}

func TestALongRecordEarnsNoPrefetch(t *testing.T) {
	p := newPrefetch(0, 0, 0)
	for range 100 {
		p.nudge(1)
		play(&p, each(30*time.Second), 3)
	}
	if p.flushed(0); p.least > 1 || p.limit > 2 || p.waits.more < time.Minute || p.waits.flush < 2*time.Minute {
		t.Errorf("got %+v", p)
	}
}

func TestTheLastWordsOfACrashEarnNoPatience(t *testing.T) {
	p := newPrefetch(0, 0, 0)
	p.answered(1, time.Second, time.Now())
	if p.crashed(); p.prompt || p.waits != unsureWaits {
		t.Errorf("got %+v", p)
	}
}
