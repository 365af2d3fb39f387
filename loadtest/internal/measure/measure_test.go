package measure

import (
	"encoding/json"
	"math"
	"sync"
	"testing"
	"time"
)

func TestTalliesAndOrdersShowWhatWentWrong(t *testing.T) {
	var want Tally
	for seq := range ID(8) {
		want.Add(FirstID(3)+seq, 100)
	}
	for name, c := range map[string]struct {
		consumers [][]ID
		verdict   Verdict
	}{
		"all there":       {[][]ID{{0, 3, 4, 7}, {1, 2, 5, 6}}, Verdict{}},
		"first lost":      {[][]ID{{1, 2, 3, 4, 5, 6, 7}}, Verdict{Lost: 1}},
		"tail lost":       {[][]ID{{0, 1, 2, 3, 4}}, Verdict{Lost: 3}},
		"twice running":   {[][]ID{{0, 0, 1, 2, 3, 4, 5, 6, 7}}, Verdict{Repeated: 1, Reordered: 1}},
		"at both":         {[][]ID{{0, 1, 2, 3}, {3, 4, 5, 6, 7}}, Verdict{Repeated: 1}},
		"swapped":         {[][]ID{{0, 2, 1, 3, 4, 5, 6, 7}}, Verdict{Reordered: 1}},
		"loss and repeat": {[][]ID{{0, 1, 2, 3}, {3, 5, 6, 7}}, Verdict{Damaged: 1}},
		// 1, 5 and 6 have the same sum and sum of squares as 2, 3 and 7.
		"cancelling": {[][]ID{{0, 2, 3, 4, 7}, {2, 3, 7}}, Verdict{Damaged: 1}},
	} {
		var got Tally
		var v Verdict
		for _, seqs := range c.consumers {
			order := make(Order, 5)
			for _, seq := range seqs {
				if got.Add(FirstID(3)+seq, 100); !order.Follows(FirstID(3) + seq) {
					v.Reordered++
				}
			}
			if order.Outside(3, 4) != 0 || order.Outside(0, 3) != 1 || order.Outside(4, 5) != 1 {
				t.Errorf("%s: producer 3 is not the only one heard from in %v", name, order)
			}
		}
		if v.Compare(want, got); v != c.verdict {
			t.Errorf("%s: got %+v, want %+v", name, v, c.verdict)
		}
	}
}

func TestSpansCountLossesThatRepeatsWouldHide(t *testing.T) {
	var got Spans
	for _, id := range []ID{0, 1, 2, 5, 1, 2, 3, FirstID(1), FirstID(1) + 9, FirstID(2)} {
		got.Add(id)
	}
	var v Verdict
	v.CompareSpans([]uint64{6, 2}, got)
	if want := (Verdict{Lost: 2, Repeated: 2, Damaged: 2}); v != want {
		t.Errorf("got %+v, want %+v", v, want)
	}
}

// pace runs a pacer for a second of made-up time in which every sleep is rounded
// up to a millisecond and then late, and returns the records that it took.
func pace(p *Pacer, now *time.Duration, cost time.Duration) (n int) {
	for end := *now + time.Second; *now < end; n++ {
		if nap := p.Spend(*now, cost); nap > 0 {
			*now += nap.Truncate(time.Millisecond) + 1100*time.Microsecond
			p.Woke(*now)
		}
	}
	return n
}

func TestPacerIsExactDespiteCoarseSleeps(t *testing.T) {
	for _, cost := range []time.Duration{time.Microsecond, 20 * time.Microsecond, 3 * time.Millisecond} {
		var now time.Duration
		got, want := float64(pace(new(Pacer), &now, cost)), float64(time.Second/cost)
		if math.Abs(got/want-1) > 0.005 {
			t.Errorf("at %v each: %v records in a second, want %v", cost, got, want)
		}
	}
}

func TestPacerBanksNoIdleTime(t *testing.T) {
	var p Pacer
	var now time.Duration
	pace(&p, &now, 20*time.Microsecond)
	now += time.Minute
	if got := pace(&p, &now, 20*time.Microsecond); got > 50_200 {
		t.Errorf("%d records in the second after idling, want about 50,000", got)
	}
}

func TestAlarmWakesEveryoneAndNobodyEarly(t *testing.T) {
	clock := NewClock(time.Now().UnixNano())
	alarm, err := NewAlarm(clock)
	if err != nil {
		t.Fatal(err)
	}
	defer alarm.Close()
	var sleepers sync.WaitGroup
	for i := range 50 {
		sleepers.Go(func() {
			sleepUntil := alarm.Sleeper()
			for _, d := range []time.Duration{-1, 0, 1, time.Duration(50-i) * Grain / 3, time.Duration(i) * Grain} {
				until := clock.Now() + d
				if sleepUntil(until); clock.Now() < until {
					t.Errorf("woke before %v", until)
				}
			}
		})
	}
	sleepers.Wait()
}

func TestLatenciesSurviveJSON(t *testing.T) {
	sent := NewLatencies()
	sent.Add(-time.Second, 100*time.Hour)
	for i := range 998 {
		sent.Add(time.Duration(i+1) * time.Microsecond)
	}
	text, err := json.Marshal(sent)
	if err != nil {
		t.Fatal(err)
	}
	var got *Latencies
	if err := json.Unmarshal(text, &got); err != nil {
		t.Fatal(err)
	}
	if got.Count() != 1000 || got.Percentile(50) != 499*time.Microsecond || got.Percentile(100) < longestLatency {
		t.Errorf("%d samples, median %v, longest %v", got.Count(), got.Percentile(50), got.Percentile(100))
	}
}

func TestTimelineCountsOnlyItsOwnTime(t *testing.T) {
	c := NewCounter(time.Second)
	for _, at := range []time.Duration{-1, 0, 499 * time.Millisecond, 500 * time.Millisecond, time.Second} {
		c.Add(at, 10)
	}
	line := c.Timeline()
	if early, late := line.Rate(0, 500*time.Millisecond), line.Rate(500*time.Millisecond, time.Second); early != 40 || late != 20 {
		t.Errorf("rates %v and %v, want 40 and 20", early, late)
	}
}
