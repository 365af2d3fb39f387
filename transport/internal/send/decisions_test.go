package send

import (
	"testing"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const ms = time.Millisecond

func TestAFrameIsSplitOnlyForAConsumerThatWouldBeIdle(t *testing.T) {
	for name, c := range map[string]struct {
		standoff
		starves bool
		want    outcome
	}{
		"nobody waits":                 {standoff{goes: 64}, false, went},
		"one has only begun to":        {standoff{goes: 63, waits: 1, idle: 63, waited: ms - 1}, true, blocked},
		"one has for a moment":         {standoff{goes: 63, waits: 1, idle: 63, waited: ms}, false, forced},
		"and half the rest are idle":   {standoff{goes: 63, waits: 1, idle: 31, waited: ms}, false, forced},
		"and most of them are busy":    {standoff{goes: 63, waits: 1, idle: 30, waited: ms}, true, blocked},
		"an eighth and two more wait":  {standoff{goes: 54, waits: 10, idle: 54, waited: ms}, false, forced},
		"many wait":                    {standoff{goes: 53, waits: 11, idle: 53, waited: 100*ms - 1}, true, blocked},
		"too long, and one starves":    {standoff{goes: 1, waits: 63, waited: 100 * ms}, true, forced},
		"too long, and none starves":   {standoff{goes: 1, waits: 63, waited: 100 * ms}, false, yields},
		"few are held":                 {standoff{goes: 56, held: 8}, false, went},
		"many are held":                {standoff{goes: 55, held: 9, heldFor: 100*ms - 1}, true, stepsOut},
		"for long, and none starves":   {standoff{goes: 55, held: 9, heldFor: time.Hour}, false, stepsOut},
		"for long, and one is starved": {standoff{goes: 55, held: 9, heldFor: 100 * ms}, true, went},
	} {
		s := c.standoff
		s.parts, s.longest, s.starves = 64, longestWait, func() bool { return c.starves }
		if got := s.decide(); got != c.want {
			t.Errorf("%s: the outcome is %d, not %d", name, got, c.want)
		}
	}
}

// funded returns an account with a window of 1,000 bytes and 100 records, and so much credit.
func funded(bytes, records uint64) *account {
	a := &account{window: credit.Amount{Bytes: 1000, Records: 100}}
	a.ledger.Grant(0, credit.Amount{Bytes: bytes, Records: records})
	return a
}

func TestAPartWaitsOnlyForCreditThatShouldComeSoon(t *testing.T) {
	for name, c := range map[string]struct {
		bytes, records       uint32
		dry, lagging, spills bool
		want                 verdict
	}{
		"it just fits":               {bytes: 500, records: 10, want: goes},
		"a byte is lacking":          {bytes: 501, records: 10, want: waits},
		"a record is lacking":        {bytes: 500, records: 11, want: waits},
		"it is half a window":        {bytes: 500, records: 50, want: waits},
		"it is more":                 {bytes: 500, records: 51, want: aside},
		"another waits before it":    {bytes: 1, records: 1, dry: true, want: waits},
		"and has for too long":       {bytes: 1, records: 1, dry: true, lagging: true, want: aside},
		"that one has its credit":    {bytes: 1, records: 1, lagging: true, want: goes},
		"a disk, and too few bytes":  {bytes: 501, records: 10, spills: true, want: waits},
		"a disk, and a slow reader":  {bytes: 500, records: 11, spills: true, want: aside},
		"a disk, and enough of both": {bytes: 500, records: 10, spills: true, want: goes},
	} {
		a := funded(500, 10)
		a.dry, a.lagging = c.dry, c.lagging
		if got := a.judge(&part{bytes: c.bytes, records: c.records}, c.spills); got != c.want {
			t.Errorf("%s: the verdict is %d, not %d", name, got, c.want)
		}
	}
}

func TestAnAccountIsAsFreeAsTheScarcerOfItsCredits(t *testing.T) {
	for _, c := range []struct {
		bytes, records uint64
		dry            bool
		frames         int
		idle           bool
	}{
		{1000, 100, false, 8, true},
		{1 << 60, 1 << 60, false, 8, true},
		{500, 50, false, 4, true},
		{499, 100, false, 4, false},
		{1000, 49, false, 4, false},
		{1000, 1, false, 1, false},
		{1000, 0, false, 0, false},
		{1000, 100, true, 0, false},
	} {
		a := funded(c.bytes, c.records)
		a.dry = c.dry
		a.show()
		if frames, records := a.offer(); frames != c.frames || records != 13 || a.idle() != c.idle {
			t.Errorf("%+v: it offers %d frames of %d records, and is idle: %v", c, frames, records, a.idle())
		}
	}
}

func TestCreditIsAskedForOnceForEachFrameThatWaits(t *testing.T) {
	a, b := funded(100, 100), new(batch)
	for _, step := range []struct {
		spend, need uint64
		asks        bool
	}{{0, 200, true}, {0, 200, false}, {0, 150, false}, {0, 201, true}, {64, 64, true}} {
		b.entries = nil
		a.ledger.TrySpend(credit.Amount{Bytes: step.spend})
		a.ask(b, step.need, 0)
		if asked := len(b.entries) > 0; asked != step.asks || asked && b.entries[0].Frame.Backlog() != (wire.Backlog{Need: step.need, Want: step.need}) {
			t.Errorf("%+v: it sends %+v", step, b.entries)
		}
	}
}

func TestSweepsAreSpacedByTheFramesOfAllBusyOutputs(t *testing.T) {
	for _, c := range []struct {
		frames        int
		busy          int64
		latency, want time.Duration
	}{
		{1, 1, 0, ms},
		{4, 25, 0, 2 * ms},
		{4, 1024, 0, 16 * ms},
		{4, 1024, 3 * ms, 6 * ms},
		{4, 1024, 1, ms},
		{1, 1024, time.Hour, 20480 * time.Microsecond},
	} {
		if got := sweepPeriod(c.frames, c.busy, c.latency); got != c.want {
			t.Errorf("%+v: the period is %v", c, got)
		}
	}
}

func TestAProducerWaitsWhenItsBacklogIsFullAndIsWokenWhenThatIsHalfEmpty(t *testing.T) {
	most := credit.Amount{Bytes: 1000, Records: 100}
	for _, c := range []struct {
		bytes, records, events, excess int
		full, roomy                    bool
	}{
		{bytes: 500, records: 50, events: 32, roomy: true},
		{bytes: 501, records: 50},
		{bytes: 500, records: 51},
		{events: 33},
		{bytes: 999, records: 75},
		{bytes: 1000, records: 1, full: true},
		{bytes: 76, records: 76, full: true},
		{bytes: 700, records: 70, excess: 700, roomy: true},
	} {
		q := backlog{Queue: queue.Queue{Bytes: c.bytes, Records: c.records, Events: c.events}, excess: c.excess}
		if q.full(most) != c.full || q.roomy(most) != c.roomy {
			t.Errorf("%+v: full: %v, roomy: %v", c, q.full(most), q.roomy(most))
		}
	}
}

func TestAFrameNamesItsSlotsInTheShortestWay(t *testing.T) {
	p := &port{id: 7, trunk: &trunk{channels: make([]channel, 3)}}
	for _, c := range []struct {
		slots  []uint16
		slot   uint16
		frames int
	}{{nil, 0, 1}, {[]uint16{2}, 2, 1}, {[]uint16{0, 2}, wire.AllSlots, 2}, {[]uint16{0, 1, 2}, wire.AllSlots, 1}} {
		var b batch
		b.control(p, c.slots, wire.Frame{Kind: wire.KindWatch})
		if f := b.entries[len(b.entries)-1].Frame; len(b.entries) != c.frames || f.Slot != c.slot || f.ID != 7 {
			t.Errorf("slots %v are named by %+v", c.slots, b.entries)
		}
		for _, e := range b.entries {
			b.room += e.Frame.Weight()
		}
		if b.room != 0 {
			t.Errorf("%d bytes of the frames for slots %v pass the watermark uncounted", b.room, c.slots)
		}
	}
}
