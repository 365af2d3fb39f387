package admin

import (
	"math"
	"sync/atomic"
	"testing"
	"time"
)

func TestWhatLiesInAPipeIsNotTaken(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		w := r.job(r.start("a"), "enrich", "j").Worker(0)
		var unread atomic.Int64
		w.Pipe(func() int { return int(unread.Load()) })
		run := func(seconds, given, read int) WorkerStatus { // records of 10 bytes, each tenth of a second
			for range 10 * seconds {
				w.Add(given)
				w.Wrote(10 * given)
				unread.Store(max(unread.Load()+int64(10*(given-read)), 0))
				pass(r.Ctx, 100*time.Millisecond)
			}
			return w.status("a")
		}
		if s := run(4, 5, 1); s.Busy < 0.9 || s.Stuck >= 1 || math.Abs(s.Rate-10) > 1 || s.Records > 41 || s.Queued < 1000 {
			t.Errorf("a slow worker has %+v", s)
		}
		if s := run(4, 5, 0); s.Stuck < 3 || s.Rate > 0.5 {
			t.Errorf("one that has stopped reading has %+v", s)
		}
		w.Printed()
		if s := run(1, 5, 0); s.Stuck >= stuckAfter {
			t.Errorf("one that still prints has %+v", s)
		}
		run(2, 5, 0)
		w.Printed()
		if s := run(4, 5, 0); s.Stuck > 0 {
			t.Errorf("one that is no stiller than before has %+v", s)
		}
		if s := run(4, 5, 1000); s.Busy != 0 || s.Queued != 0 || s.Records != 950 {
			t.Errorf("one that has caught up has %+v", s)
		}
	})
}
