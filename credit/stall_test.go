package credit

import (
	"testing"
	"time"
)

func TestCreditThatAFallInSpeedLeavesStaleIsRecalled(t *testing.T) {
	r, all := newRig(t, 1<<20, 1)
	a := all[0]
	r.flow(a, 10*time.Microsecond, 100*time.Millisecond)
	r.flow(a, 20*time.Microsecond, 100*time.Millisecond)
	if a.Ledger.Epoch() != 0 {
		t.Error("a rate that halves has its credit recalled")
	}
	r.flow(a, 10*time.Millisecond, 300*time.Millisecond)
	if have := a.Ledger.Available().Records; have > 2*staleRecords {
		t.Errorf("a consumer of 100 records a second has credit for %d out", have)
	}
}

func TestAStalledConsumerGrantsNothingAndGoesOnAtItsOldSpeed(t *testing.T) {
	r, all := newRig(t, 1<<20, 1)
	a := all[0]
	r.flow(a, 10*time.Microsecond, 100*time.Millisecond)
	if got, want := r.Patience(1000), minPatience+staleWindows*10*time.Millisecond; got < want || got > want+time.Millisecond {
		t.Errorf("the patience for 10 ms of work is %v", got)
	}
	window := a.Window.Records
	r.send(a, Amount{Bytes: 100, Records: 1})
	r.Stall(true)
	if !a.Recalling || !r.Behind() {
		t.Fatal("its credit is not recalled")
	}
	r.EndEpoch(a)
	if have := a.Ledger.Available().Records; have != 0 {
		t.Errorf("it grants %d records anew", have)
	}
	r.Stall(false)
	if have := a.Ledger.Available().Records; have != window-1 || r.Behind() {
		t.Errorf("it goes on with %d records of %d", have, window)
	}
}
