package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An act is one thing that a producer does: it sets its consumers, emits an
// event, waits for confirmations, or else writes a record.
type act struct {
	pause     time.Duration // beforehand
	channel   int           // taken modulo the channels, unless Any or All
	size      int
	event     *wire.Event
	consumers []*consumer
	sync      bool
	slowly    bool // others run between reserving the record and committing it
}

// A producer drives an output the way that package transport does.
type producer struct {
	task
	script  []act
	policy  func([]balance.Offer) int
	to      []*consumer
	heedful bool // it asks whether its output is available, as an operator does

	out    *send.Output
	table  framing.Table
	commit func() error // of the record that is reserved

	sureOf int // bytes that the output has promised to take without a wait
	history
}

func (x *exchange) addProducer(m *machine, to []*consumer, script []act) *producer {
	p := &producer{script: script, to: to}
	p.init(x, m, "producer", len(x.producers), p.work)
	x.producers = append(x.producers, p)
	return p
}

func (p *producer) minimum() int {
	return (&send.Config{Reroute: p.x.reroute}).MinBuffers(len(p.to), p.m.size)
}

func endpoints(to []*consumer) []fault.Endpoint {
	all := make([]fault.Endpoint, len(to))
	for i, c := range to {
		all[i] = c.endpoint()
	}
	return all
}

func (p *producer) open() (err error) {
	p.unbook()
	p.out, err = p.m.node.OpenOutput(send.Config{
		Exchange: p.x.name, Subtask: p.index, Codec: p.x.codec, Reroute: p.x.reroute, Ready: p.ready, Table: &p.table,
	}, endpoints(p.to), p.m.cfg.Pool)
	if err != nil {
		return err
	}
	if p.x.load {
		return p.out.SetPolicy(p.policy)
	}
	return p.out.Declare("by the script")
}

func (p *producer) work() {
	var err error
	if p.out == nil {
		err = p.open()
	}
	for err == nil && len(p.script) > 0 {
		a := &p.script[0]
		if pause := a.pause; pause > 0 {
			a.pause = 0
			p.sleep(pause)
			return
		}
		if err = p.do(a); err == nil && p.commit == nil {
			p.script = p.script[1:]
			p.w.advance(1)
		}
	}
	if err == nil {
		p.finishing = true
		err = p.out.Finish()
	}
	if p.blocked(err) {
		p.w.tracef("%s waits, with %d acts to go", p, len(p.script))
		return
	}
	if p.out != nil {
		p.checkOutcome(err)
		p.out.Close()
	}
	p.end(err)
}

func (p *producer) do(a *act) error {
	channel := a.channel
	if channel >= 0 {
		channel %= len(p.to)
	}
	switch {
	case a.consumers != nil:
		return p.setConsumers(a.consumers)
	case a.sync:
		err := p.out.Sync()
		if err == nil {
			p.checkOutcome(nil)
		}
		return err
	case p.commit == nil && !p.available(a):
		return fault.ErrWouldBlock
	case a.event != nil:
		err := p.out.Emit(channel, a.event)
		p.checkOverdraft(err, wire.EventWindow)
		if err == nil {
			p.note(channel, entry{event: a.event})
		}
		return err
	case p.commit == nil:
		err := p.reserve(channel, a.size)
		p.checkOverdraft(err, framing.HeadSize+a.size)
		if err != nil {
			return err
		}
		if a.slowly {
			a.pause = p.w.span(time.Microsecond, 3*time.Millisecond)
			return nil
		}
	}
	commit := p.commit
	p.commit = nil
	p.note(channel, entry{size: a.size})
	return commit()
}

func (p *producer) setConsumers(to []*consumer) error {
	err := p.out.SetConsumers(endpoints(to), p.m.cfg.Pool.Open)
	if errors.Is(err, buffer.ErrMemory) { // it carries on as it was
		return nil
	}
	if err == nil {
		for _, c := range p.to {
			c.lane(p).dropped = !slices.Contains(to, c)
		}
		for _, c := range to {
			if !slices.Contains(p.to, c) {
				p.inherit(c.lane(p))
			}
		}
		p.to = to
	}
	return err
}

func (p *producer) reserve(channel, size int) error {
	id := len(p.log)
	find := func() (*framing.Chunk, uint16, []byte) {
		chunk, slot := p.table.Find(channel, size)
		return chunk, slot, chunk.Reserve(size)
	}
	chunk, slot, space := find()
	if space == nil {
		alone, err := p.out.Prepare(channel, size)
		if err != nil {
			return err
		}
		if alone != nil {
			p.commit = func() error {
				fill(alone, p.index, id)
				return p.out.Commit(channel, size)
			}
			return nil
		}
		if chunk, slot, space = find(); space == nil {
			p.w.failf("%s has no room for %d bytes after Prepare", p, size)
		}
	}
	p.commit = func() error {
		fill(space, p.index, id)
		chunk.Keep(size, size, slot)
		if p.table.Eager.Load() {
			return p.out.Flush(channel)
		}
		return nil
	}
	return nil
}
