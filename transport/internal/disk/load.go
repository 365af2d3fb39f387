package disk

import (
	"slices"
	"sync"

	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
	"github.com/shuffled/shuffled/transport/internal/work"
)

func (d *Spill) mayLoad() bool { return d.loaded < d.pressure.Memory/2 }

// load starts the reader if it has work, and memory for it.
func (d *Spill) load(w *work.List) {
	if d.reading || len(d.wanting) == 0 {
		return
	}
	if !d.mayLoad() && w.Now >= d.evictAt {
		d.evictAt = w.Now + send.Patience
		for _, l := range d.heads {
			if l.weight > 0 && w.Overdue(l.usedAt, send.Patience) {
				l.evict(w)
			}
		}
	}
	d.heads = slices.DeleteFunc(d.heads, func(l *lane) bool {
		l.inHeads = l.weight > 0
		return !l.inHeads
	})
	d.reading = d.mayLoad()
	if d.reading {
		w.Go(work.Func(d.read))
	} else {
		d.alarm.Set(w, d.evictAt)
	}
}

var readings = sync.Pool{New: func() any { return new(store.Reading) }}

// read serves the channels that have asked, each round in the order of the log.
func (d *Spill) read(w *work.List) {
	log, r := d.cfg.Log, readings.Get().(*store.Reading)
	defer readings.Put(r)
	defer r.Close()
	d.host.Lock()
	defer d.host.Unlock()
	for !d.pressure.Over && d.mayLoad() && len(d.wanting) > 0 {
		l := d.nextWanting()
		c, wanted, limit := l.from, l.wanted, d.loadSize()
		d.host.Unlock()
		w.Drain()
		end, err := false, log.Free(c)
		if wanted && err == nil {
			end, err = log.Read(&c, r, limit)
		}
		w.Refresh()
		d.host.Lock()
		if wanted && err == nil && l.placed {
			err = l.receive(w, c, r.Blocks, end)
		}
		d.refusedAt = 0
		if err != nil {
			l.channel.Fail(w, err)
		}
	}
	d.reading = false
	d.host.Changed(w)
}

func (d *Spill) nextWanting() *lane {
	if d.round == 0 {
		d.round = len(d.wanting)
		slices.SortFunc(d.wanting, func(a, b *lane) int { return a.from.Compare(&b.from) })
	}
	l := d.wanting[0]
	d.wanting, l.listed = d.wanting[1:], false
	d.round--
	return l
}

// loadSize returns a channel's part of the memory for heads.
func (d *Spill) loadSize() int {
	sharers := d.pressure.Channels
	if d.ids > 0 { // only those that have spilled need any
		sharers = min(sharers, d.ids)
	}
	return loadSize(d.pressure.Memory/2, sharers, d.cfg.BufferSize)
}
