package sim

import (
	"errors"
	"slices"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/framing"
	"github.com/shuffled/shuffled/internal/core/link"
	"github.com/shuffled/shuffled/internal/core/wire"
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
	script []act
	policy func([]link.Offer) int
	to     []*consumer

	out    *link.Output
	chunks []*framing.Chunk
	commit func() error // of the record that is reserved

	history
}

func (x *exchange) addProducer(m *machine, to []*consumer, script []act) *producer {
	p := &producer{script: script, to: to}
	p.init(x, m, "producer", len(x.producers), p.work)
	x.producers = append(x.producers, p)
	return p
}

func (p *producer) minimum() int { return link.MinOutputBuffers(len(p.to), p.x.reroute) }

func endpoints(to []*consumer) []link.Endpoint {
	all := make([]link.Endpoint, len(to))
	for i, c := range to {
		all[i] = c.endpoint()
	}
	return all
}

func (p *producer) open() (err error) {
	p.unbook()
	p.out, err = p.m.node.OpenOutput(link.OutputConfig{
		Exchange: p.x.name, Subtask: p.index, To: endpoints(p.to), Codec: p.x.codec, Reroute: p.x.reroute, Ready: p.ready,
	})
	if err != nil {
		return err
	}
	if p.chunks = p.out.Chunks(); p.x.load {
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
	case a.event != nil:
		err := p.out.Emit(channel, a.event)
		if err == nil {
			p.note(channel, entry{event: a.event})
		}
		return err
	case p.commit == nil:
		if err := p.reserve(channel, a.size); err != nil {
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
	err := p.out.SetConsumers(endpoints(to))
	if errors.Is(err, buffer.ErrMemory) { // it carries on as it was
		return nil
	}
	if err == nil {
		for _, c := range p.to {
			c.lane(p).dropped = !slices.Contains(to, c)
		}
		p.to, p.chunks = to, p.out.Chunks()
	}
	return err
}

func (p *producer) reserve(channel, size int) error {
	id := len(p.log)
	if framing.Size(size) > p.m.size {
		space, err := p.out.ReserveBare(channel, size)
		if err == nil {
			p.commit = func() error {
				fill(space, p.index, id)
				return p.out.CommitBare(channel, size)
			}
		}
		return err
	}
	chunk := p.chunks[channel-link.All]
	space := chunk.Reserve(size)
	if space == nil {
		if err := p.out.Prepare(channel, size); err != nil {
			return err
		}
		if space = chunk.Reserve(size); space == nil {
			p.w.failf("%s has no room for %d bytes after Prepare", p, size)
		}
	}
	p.commit = func() error {
		fill(space, p.index, id)
		chunk.Keep(size, size)
		if chunk.Publish(); p.out.Eager.Load() {
			return p.out.Flush(channel)
		}
		return nil
	}
	return nil
}
