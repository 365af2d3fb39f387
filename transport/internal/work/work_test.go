package work

import (
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// A fakeHost's time moves only in advance.
type fakeHost struct{ now, timerAt time.Duration }

func (h *fakeHost) Now() time.Duration        { return h.now }
func (h *fakeHost) SetTimer(at time.Duration) { h.timerAt = at }
func (h *fakeHost) Go(f func())               { f() }

func (h *fakeHost) advance(c *Clock, to time.Duration) {
	for h.timerAt != 0 && h.timerAt <= to {
		h.now, h.timerAt = max(h.now, h.timerAt), 0
		c.Tick()
	}
	h.now = to
}

func TestAListRunsTasksInOrderAndLastOnesAfterAllThatThoseAdd(t *testing.T) {
	var got []string
	note := func(name string, then func(*List)) Task {
		return Func(func(w *List) {
			if got = append(got, name); then != nil {
				then(w)
			}
		})
	}
	w := NewClock(&fakeHost{now: 1}).Begin()
	w.DoLast(note("last", func(w *List) { w.Do(note("after last", nil)) }))
	w.DoLast(note("very last", nil))
	w.Do(note("first", func(w *List) { w.Do(note("third", nil)) }))
	if w.Do(note("second", nil)); len(got) > 0 {
		t.Fatalf("%q ran while the caller may hold a lock", got)
	}
	w.Finish()
	if want := []string{"first", "second", "third", "last", "after last", "very last"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestSignalsComeBeforeTasksAndNeverWait(t *testing.T) {
	ready, seen := make(chan struct{}, 1), 0
	w := NewClock(&fakeHost{now: 1}).Begin()
	w.Do(Func(func(*List) { seen = len(ready) }))
	w.Signal(ready)
	w.Signal(ready)
	w.Signal(nil)
	if w.Finish(); seen != 1 {
		t.Error("the task ran first")
	}
}

func TestAnAlarmRingsOnceAtTheEarliestOfItsTimes(t *testing.T) {
	h := &fakeHost{now: 1}
	c := NewClock(h)
	var rang []time.Duration
	var a, other Alarm
	a.Task = Func(func(w *List) {
		if rang = append(rang, w.Now/Soon); len(rang) == 1 {
			a.Set(w, 70*Soon)
		}
	})
	other.Task = Func(func(w *List) { rang = append(rang, -w.Now/Soon) })
	for _, at := range []time.Duration{50 * Soon, 20 * Soon, 30 * Soon} {
		w := c.Begin()
		a.Set(w, at)
		other.Set(w, 60*Soon)
		w.Finish()
	}
	if h.advance(c, time.Second); !slices.Equal(rang, []time.Duration{20, -60, 70}) {
		t.Errorf("they rang at %d", rang)
	}
	if len(c.pending) > 0 || h.timerAt != 0 {
		t.Errorf("%d settings are left, and the timer is set to %d", len(c.pending), h.timerAt)
	}
}

func TestAlarmsThatAreCloseShareATick(t *testing.T) {
	h := &fakeHost{now: 1}
	c, ticks := NewClock(h), map[time.Duration]int{}
	w := c.Begin()
	for at := Soon; at <= 2*Soon; at += Soon / 10 {
		a := &Alarm{Task: Func(func(w *List) { ticks[w.Now]++ })}
		a.Set(w, at)
	}
	w.Finish()
	h.advance(c, time.Second)
	if want := map[time.Duration]int{Soon: 1, Soon * 3 / 2: 5, 2 * Soon: 5}; !maps.Equal(ticks, want) {
		t.Errorf("they rang at %v", ticks)
	}
}

func TestATickThatComesEarlySetsTheTimerAgain(t *testing.T) {
	h, rang := &fakeHost{now: 1}, false
	c, a := NewClock(h), Alarm{Task: Func(func(*List) { rang = true })}
	w := c.Begin()
	a.Set(w, Soon)
	w.Finish()
	h.timerAt = 0
	if c.Tick(); rang || h.timerAt != Soon {
		t.Errorf("it rang: %v; the timer is set to %d", rang, h.timerAt)
	}
}

func TestALimitOfZeroOrLessNeverRunsOut(t *testing.T) {
	w := &List{Now: 100}
	if w.Overdue(1, 0) || w.Overdue(1, -1) || w.Overdue(91, 10) || !w.Overdue(90, 10) {
		t.Error("Overdue is wrong at one of its edges")
	}
}

func TestATurnThatIsAskedForMeanwhileGoesRoundAgain(t *testing.T) {
	var turn Turn
	if !turn.Take() {
		t.Fatal("a free turn was refused")
	}
	if turn.Begin(); turn.Take() || turn.End() {
		t.Fatal("the turn was taken twice, or given up with a request waiting")
	}
	if turn.Begin(); !turn.End() || !turn.Take() {
		t.Fatal("the turn was not given up")
	}
}

func TestATurnLosesNoRequestAndHasOneHolder(t *testing.T) {
	var (
		turn   Turn
		asked  atomic.Int64
		served int64 // the holder's, as the race detector checks
		all    sync.WaitGroup
	)
	for range 4 {
		all.Go(func() {
			for range 5000 {
				asked.Add(1)
				for mine := turn.Take(); mine; mine = !turn.End() {
					turn.Begin()
					served += asked.Swap(0)
				}
			}
		})
	}
	if all.Wait(); served != 20_000 {
		t.Errorf("%d requests were served", served)
	}
}
