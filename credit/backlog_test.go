package credit

import (
	"testing"
	"time"
)

func draining(perSecond uint64) (r Rate) {
	r.Observe(perSecond/100, 10*time.Millisecond)
	return r
}

func TestABacklogHoldsTwoFifthsOfTheLatencyWithinItsFloorAndItsMemory(t *testing.T) {
	const kib = 1 << 10
	plain := Backlog{BufferSize: 32 * kib, Memory: 1 << 30, Channels: 1}
	with := func(change func(*Backlog)) Backlog {
		b := plain
		change(&b)
		return b
	}
	wide := with(func(b *Backlog) { b.Channels = 1000 })
	small := with(func(b *Backlog) { b.Memory, b.Channels = 100*kib, 2 })
	patient := with(func(b *Backlog) { b.Latency = 100 * time.Millisecond })
	prompt := with(func(b *Backlog) { b.Latency = time.Microsecond })
	ahead := with(func(b *Backlog) { b.RunAhead = 1 << 30 })
	fast, still := draining(1_000_000), Rate{}
	for name, c := range map[string]struct{ got, want Amount }{
		"unbound and still":        {plain.Unbound(still), Amount{512 * kib, 16}},
		"unbound and fast":         {plain.Unbound(fast), Amount{512 * kib, 1600}},
		"unbound in little memory": {small.Unbound(still), Amount{100 * kib, 16}},
		"one of two channels":      {small.Channel(still, Share{}), Amount{50 * kib, 16}},
		"one of many":              {wide.Channel(still, Share{}), Amount{512 * kib, 64}},
		"to a fast consumer":       {plain.Channel(still, Share{Records: 1000}), Amount{512 * kib, 400}},
		"a long latency":           {patient.Channel(fast, Share{}), Amount{1024 * kib, 40_000}},
		"a short one":              {prompt.Channel(fast, Share{}), Amount{32 * kib, 1}},
		"running ahead":            {ahead.Channel(still, Share{}), Amount{1 << 30, 1 << 30}},
		"a still trunk":            {wide.Trunk(still, Share{}, 100, 16*kib), Amount{512 * kib, 64}},
		"a slow trunk":             {wide.Trunk(draining(4000), Share{Channels: 4}, 100, 16*kib), Amount{128 * kib, 100}},
		"a brisk one of many":      {wide.Trunk(draining(40_000), Share{Channels: 1000}, 100, 16*kib), Amount{8 * kib, 256}},
		"to fast consumers":        {wide.Trunk(still, Share{Records: 10}, 100, 16*kib), Amount{512 * kib, 400}},
		"unopened":                 {wide.Unopened(still, 10), Amount{5120 * kib, 160}},
		"unopened and narrow":      {wide.Unopened(still, 1), Amount{512 * kib, 64}},
	} {
		if c.got != c.want {
			t.Errorf("%s: the bound is %v, not %v", name, c.got, c.want)
		}
	}
}
