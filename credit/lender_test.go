package credit

import (
	"math/rand/v2"
	"testing"
	"time"
)

const frame = 32 << 10

// A rig is an input's side of the lender: it keeps the time, and reads what is sent.
type rig struct {
	Lender
	t   *testing.T
	now time.Duration
}

func newRig(t *testing.T, capacity uint64, accounts int) (*rig, []*Account) {
	r := &rig{t: t, now: time.Second}
	r.BufferSize, r.Crowd = frame, 1
	r.SetMemory(capacity, true)
	all := make([]*Account, accounts)
	for i := range all {
		all[i] = new(Account)
		r.Add(all[i])
	}
	for _, a := range all {
		r.Stop(a, false)
	}
	return r, all
}

func (r *rig) send(a *Account, amount Amount) {
	r.t.Helper()
	if err := r.Spend(a, amount); err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) read(a *Account, amount Amount, each time.Duration) {
	r.now += each * time.Duration(amount.Records)
	r.Observe(amount, each*time.Duration(amount.Records))
	recalling := a.Recalling
	r.Release(a, amount)
	if a.Recalling && !recalling { // its producers answer at once
		r.EndEpoch(a)
	}
}

// flow passes small records one by one for a while.
func (r *rig) flow(a *Account, each, duration time.Duration) {
	for end := r.now + duration; r.now < end; r.Review(r.now) {
		one := Amount{Bytes: 100, Records: 1}
		r.send(a, one)
		r.read(a, one, each)
	}
}

func TestCreditStartsAtOneRecordAndAnOverrunIsRefused(t *testing.T) {
	r, all := newRig(t, 1<<20, 1)
	if have := all[0].Ledger.Available(); have.Records != 1 || r.Spend(all[0], Amount{Bytes: 2, Records: 2}) == nil {
		t.Errorf("a consumer of unknown speed has granted %+v, or lets more in", have)
	}
}

func TestAWindowIsWhatTheConsumerReadsInItsLatency(t *testing.T) {
	for set, want := range map[time.Duration]time.Duration{0: MinLatency, 40 * time.Millisecond: 40 * time.Millisecond} {
		r, all := newRig(t, 1<<20, 1)
		r.Latency = set
		for _, each := range []time.Duration{100 * time.Microsecond, time.Millisecond} {
			r.flow(all[0], each, time.Second)
			if got := time.Duration(all[0].Window.Records) * each; got < want*3/4 || got > want*5/4 {
				t.Errorf("at %v a record, the window is %v long, want %v", each, got, want)
			}
		}
	}
}

func TestAWindowGrowsWhileItMakesTheConsumerRunDryAndThenShrinks(t *testing.T) {
	const each = 100 * time.Microsecond
	r, all := newRig(t, 1<<20, 1)
	a := all[0]
	r.flow(a, each, time.Second)
	spells := func(producerWaits bool) time.Duration {
		for range 100 {
			if r.flow(a, each, 20*time.Millisecond); producerWaits {
				r.Ask(a, 100, 100, r.now)
			}
			r.Starve()
			r.now += 20 * time.Millisecond
			r.Fed(r.now-20*time.Millisecond, r.now)
		}
		return r.latency()
	}
	if got := spells(false); got != MinLatency {
		t.Errorf("a producer with nothing to send has made it %v", got)
	}
	if got := spells(true); got < 20*time.Millisecond || got > MaxLatency {
		t.Errorf("it has grown to %v", got)
	}
	if r.flow(a, each, 30*time.Second); r.latency() > MinLatency*5/4 {
		t.Errorf("it has shrunk to %v", r.latency())
	}
}

func TestAStoppedAccountGetsNothingUntilItIsStarted(t *testing.T) {
	r, all := newRig(t, 1<<20, 1)
	a := all[0]
	r.Stop(a, true)
	r.EndEpoch(a)
	if r.Ask(a, frame, frame, r.now); a.Ledger.Available() != (Amount{}) || r.Outstanding() > 0 {
		t.Fatalf("it has %+v", a.Ledger.Available())
	}
	if r.Stop(a, false); a.Ledger.Available().Bytes < frame {
		t.Errorf("it has %+v", a.Ledger.Available())
	}
}

func TestOneFrameAtATimeGoesBeyondTheMemoryAndOnlyForAStarvingConsumer(t *testing.T) {
	r, all := newRig(t, 0, 2)
	first, second := all[0], all[1]
	r.Ask(first, frame, frame, r.now)
	if r.Ask(second, frame, frame, r.now); r.Outstanding() > 0 || !r.Waiting() {
		t.Fatalf("%d bytes are out", r.Outstanding())
	}
	if r.Starve(); first.Ledger.Available().Bytes != frame || r.Outstanding() != frame {
		t.Fatalf("%d bytes are out, and the first to ask has %+v", r.Outstanding(), first.Ledger.Available())
	}
	one := Amount{Bytes: frame, Records: 1}
	r.send(first, one)
	if r.read(first, one, time.Millisecond); second.Ledger.Available().Bytes != frame {
		t.Errorf("the second to ask has %+v", second.Ledger.Available())
	}
}

func TestIdleCreditIsRecalledForAnAccountThatWaits(t *testing.T) {
	r, all := newRig(t, frame, 1)
	idle, late := all[0], new(Account)
	r.Add(late)
	r.Stop(late, false)
	r.Ask(late, frame, frame, r.now)
	if r.Review(r.now + time.Second); !idle.Recalling {
		t.Fatalf("it keeps %+v", idle.Ledger.Available())
	}
	if r.EndEpoch(idle); late.Ledger.Available().Bytes < frame {
		t.Errorf("the one that waited has %+v", late.Ledger.Available())
	}
}

func TestWhatIsOutStaysWithinTheMemoryAndEveryGrantIsListed(t *testing.T) {
	const capacity = 4 * frame
	r, all := newRig(t, capacity, 5)
	r.SetMemory(capacity, false)
	random, told := rand.New(rand.NewPCG(1, 1)), map[*Account]Amount{}
	for step := range 50_000 {
		a := all[random.IntN(len(all))]
		have, spent := a.Ledger.Available(), a.Ledger.Spent()
		switch random.IntN(8) {
		case 0, 1:
			r.send(a, Amount{Bytes: random.Uint64N(have.Bytes + 1), Records: min(have.Records, 1)})
		case 2, 3:
			r.read(a, Amount{Bytes: spent.Bytes - a.Released().Bytes, Records: spent.Records - a.Released().Records}, time.Millisecond)
		case 4:
			r.Ask(a, 1+random.Uint64N(frame), 8*frame, r.now)
		case 5:
			r.Stop(a, random.IntN(4) == 0)
		case 6:
			r.EndEpoch(a)
		default:
			r.Starve()
			r.Review(r.now)
		}
		for a := r.Moved(); a != nil; a = r.Moved() {
			told[a] = a.Ledger.Limit()
		}
		var out uint64
		for _, a := range all {
			if out += a.Ledger.Limit().Bytes - a.Released().Bytes; told[a] != a.Ledger.Limit() {
				t.Fatalf("at step %d a limit of %+v was last listed as %+v", step, a.Ledger.Limit(), told[a])
			}
		}
		if out != r.Outstanding() || out > capacity {
			t.Fatalf("at step %d, %d bytes are out and %d counted", step, out, r.Outstanding())
		}
	}
}
