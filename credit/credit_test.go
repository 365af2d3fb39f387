package credit

import (
	"errors"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestARepeatedOrOvertakenGrantDoesNoHarm(t *testing.T) {
	var l Ledger
	for _, limit := range []Amount{{100, 2}, {100, 2}, {50, 5}} {
		l.Grant(0, limit)
	}
	if err := l.Spend(Amount{30, 1}); err != nil || l.Available() != (Amount{70, 4}) || l.Limit() != (Amount{100, 5}) {
		t.Errorf("got %+v, %v", l, err)
	}
}

func TestAnOverrunInEitherDimensionSpendsNothing(t *testing.T) {
	var l Ledger
	l.Grant(0, Amount{100, 2})
	for _, a := range []Amount{{101, 1}, {1, 3}, {1<<64 - 1, 0}} {
		if err := l.Spend(a); !errors.Is(err, ErrOverrun) || l.Spent() != (Amount{}) {
			t.Errorf("spending %v gives %v and leaves %+v", a, err, l)
		}
	}
	if err := l.Spend(Amount{100, 2}); err != nil {
		t.Error(err)
	}
}

func TestEndingAnEpochVoidsTheGrantsOnTheirWay(t *testing.T) {
	var l Ledger
	l.Grant(0, Amount{100, 10})
	if err := l.Spend(Amount{40, 4}); err != nil {
		t.Fatal(err)
	}
	l.EndEpoch()
	if l.Grant(0, Amount{200, 20}); l.Available() != (Amount{}) || l.Epoch() != 1 {
		t.Fatalf("got %+v", l)
	}
	if l.Grant(1, Amount{50, 5}); l.Available() != (Amount{10, 1}) {
		t.Errorf("got %+v", l)
	}
}

func TestARateFollowsASlowdownSoon(t *testing.T) {
	var r Rate
	if got := r.In(time.Second); got != 0 {
		t.Errorf("got %d before any observation", got)
	}
	for range 1000 {
		r.Observe(50, time.Millisecond)
	}
	if got := r.In(time.Second); got != 50_000 {
		t.Errorf("got %d a second, want 50000", got)
	}
	for range 250 {
		r.Observe(5, time.Millisecond)
	}
	if got := r.In(time.Second); got < 5000 || got > 5500 {
		t.Errorf("got %d a second after 250 ms at 5000", got)
	}
}

func TestARateStaysFiniteWhenNoTimePasses(t *testing.T) {
	var r Rate
	if r.Observe(1<<40, 0); r.In(time.Hour) != 1<<48 || r.In(-time.Second) != 0 {
		t.Errorf("got %d and %d", r.In(time.Hour), r.In(-time.Second))
	}
}

func TestSplitNeverGrantsMoreThanTheWindow(t *testing.T) {
	if exclusive, floating := Split(800, 4, 2, 0); exclusive != 100 || floating != 200 {
		t.Errorf("got %d and %d", exclusive, floating)
	}
	rapid.Check(t, func(t *rapid.T) {
		window, least := rapid.Uint64Range(0, 1<<30).Draw(t, "window"), rapid.Uint64Range(0, 4096).Draw(t, "least")
		channels := rapid.IntRange(2, 5000).Draw(t, "channels")
		backlogged := rapid.IntRange(0, channels).Draw(t, "backlogged")
		exclusive, floating := Split(window, channels, backlogged, least)
		if exclusive*uint64(channels)+floating*uint64(backlogged) > window {
			t.Fatalf("%d and %d add up to more", exclusive, floating)
		}
		if 0 < exclusive && exclusive < least || 0 < floating && exclusive+floating < least {
			t.Fatalf("%d and %d are too small to use", exclusive, floating)
		}
	})
}
