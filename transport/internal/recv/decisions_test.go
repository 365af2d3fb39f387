package recv

import (
	"testing"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

func TestAGrantIsUrgentOnlyIfProducersMayBeWaitingForIt(t *testing.T) {
	plain := wire.Grant{Limit: credit.Amount{Bytes: 5000, Records: 500}, Window: credit.Amount{Bytes: 4000, Records: 80}}
	raised := func(bytes, records uint64) wire.Grant {
		g := plain
		g.Limit = g.Limit.Plus(credit.Amount{Bytes: bytes, Records: records})
		return g
	}
	in := func(epoch uint64, flags wire.GrantFlags) wire.Grant {
		g := plain
		g.Epoch, g.Flags = epoch, flags
		return g
	}
	for name, c := range map[string]struct {
		grant, told wire.Grant
		awaited     bool
		want        urgency
	}{
		"nothing new":              {plain, plain, true, none},
		"a little more":            {raised(999, 9), plain, false, later},
		"that is awaited":          {raised(1, 0), plain, true, soon},
		"a quarter of the bytes":   {raised(1000, 0), plain, false, soon},
		"an eighth of the records": {raised(0, 10), plain, false, soon},
		"a new epoch":              {in(1, 0), plain, false, soon},
		"a recall":                 {in(0, wire.GrantRecall), plain, false, now},
		"the same recall":          {in(0, wire.GrantRecall), in(0, wire.GrantRecall), false, none},
		"the next recall":          {in(1, wire.GrantRecall), in(0, wire.GrantRecall), false, now},
	} {
		if got := grantUrgency(&c.grant, &c.told, c.awaited); got != c.want {
			t.Errorf("%s: the urgency is %d, not %d", name, got, c.want)
		}
	}
}

func TestWiderExchangesMarkMoreRarelyAndTheirInputsTakeTurns(t *testing.T) {
	const chores, span, inputs = 100 * time.Millisecond, time.Minute, 64
	for _, c := range []struct{ channels, times, atOnce int }{
		{0, 600, inputs}, {2500, 600, inputs}, {25_000, 60, 7}, {250_000, 6, 1}, {1 << 30, 2, 1},
	} {
		times, atOnce := 0, 0
		for at := chores; at <= span; at += chores {
			due := 0
			for subtask := range inputs {
				if marksDue(at-chores, at, c.channels, subtask) {
					due++
				}
			}
			times, atOnce = times+due, max(atOnce, due)
		}
		if times != c.times*inputs || atOnce != c.atOnce {
			t.Errorf("%+v: all inputs mark %d times in a minute, up to %d at once", c, times, atOnce)
		}
	}
}

func TestRecordsWaitLongerForCompanyTheMoreInputsShareTheLink(t *testing.T) {
	for inputs, want := range map[uint32]time.Duration{1: time.Millisecond, 125: 4 * time.Millisecond, 1024: 16 * time.Millisecond} {
		r := NewReceiver(new(Env), nil, false)
		for id := range inputs {
			r.inlets[id] = new(inlet)
		}
		if got := r.patience(); got != want {
			t.Errorf("with %d inputs they wait %v", inputs, got)
		}
	}
}

func TestAccountNumbersStartOverPastZeroAndThoseInUse(t *testing.T) {
	d := dealer{nextAccount: 1<<32 - 2, inlets: map[uint32]*inlet{1: {}, 3: {}}}
	for _, want := range []uint32{1<<32 - 1, 2, 4} {
		if got := d.newAccountID(); got != want || d.lastAccount != 1<<32-1 {
			t.Errorf("the number is %d, not %d, and the highest is %d", got, want, d.lastAccount)
		}
	}
}

func TestAnAccountIsFullOnceItsTagsAreUsedUp(t *testing.T) {
	var a account
	for !a.full() && len(a.channels) <= 1<<16 {
		ch := new(channel)
		a.enter(ch)
		if a.channels[ch.tag] != ch {
			t.Fatalf("channel %d has another's tag", len(a.channels))
		}
	}
	a.freeTags, a.counts[7].records = []uint16{7}, 1
	hasRoom, ch := !a.full(), new(channel)
	a.enter(ch)
	if len(a.channels) != 1<<16 || !hasRoom || ch.tag != 7 || a.counts[7].records != 0 {
		t.Errorf("it holds %d channels, and one more gets tag %d and the count %+v", len(a.channels), ch.tag, a.counts[7])
	}
}
