package measure

import (
	"encoding/json"
	"math"
	"testing"
	"time"
)

func tallyOf(seqs ...ID) (t Tally) {
	for _, seq := range seqs {
		t.Add(FirstID(3)+seq, 100)
	}
	return t
}

func TestTalliesShowWhatWentWrong(t *testing.T) {
	want := tallyOf(0, 1, 2, 3, 4, 5, 6, 7)
	for name, c := range map[string]struct {
		consumers []Tally
		verdict   Verdict
	}{
		"all there":       {[]Tally{tallyOf(0, 3, 4, 7), tallyOf(1, 2, 5, 6)}, Verdict{}},
		"first lost":      {[]Tally{tallyOf(1, 2, 3, 4, 5, 6, 7)}, Verdict{Lost: 1}},
		"tail lost":       {[]Tally{tallyOf(0, 1, 2, 3, 4)}, Verdict{Lost: 3}},
		"twice running":   {[]Tally{tallyOf(0, 0, 1, 2, 3, 4, 5, 6, 7)}, Verdict{Repeated: 1, Reordered: 1}},
		"at both":         {[]Tally{tallyOf(0, 1, 2, 3), tallyOf(3, 4, 5, 6, 7)}, Verdict{Repeated: 1}},
		"swapped":         {[]Tally{tallyOf(0, 2, 1, 3, 4, 5, 6, 7)}, Verdict{Reordered: 1}},
		"loss and repeat": {[]Tally{tallyOf(0, 1, 2, 3), tallyOf(3, 5, 6, 7)}, Verdict{Damaged: 1}},
		// 1, 5 and 6 have the same sum and sum of squares as 2, 3 and 7.
		"cancelling": {[]Tally{tallyOf(0, 2, 3, 4, 7), tallyOf(2, 3, 7)}, Verdict{Damaged: 1}},
	} {
		var got Tally
		for _, tally := range c.consumers {
			got.Merge(tally)
		}
		var v Verdict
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

func TestAlarmNeverWakesEarly(t *testing.T) {
	alarm, err := NewAlarm()
	if err != nil {
		t.Fatal(err)
	}
	defer alarm.Close()
	for _, d := range []time.Duration{-1, 0, 1, 300 * time.Microsecond} {
		start := time.Now()
		if err := alarm.Sleep(d); err != nil || time.Since(start) < d {
			t.Errorf("Sleep(%v) took %v: %v", d, time.Since(start), err)
		}
	}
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
