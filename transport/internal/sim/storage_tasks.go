package sim

import (
	"github.com/shuffled/shuffled/transport/internal/disk"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/replay"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/store"
)

// spill is a producer's step under Spill.
func (s *storage) spill(p *producer) {
	if p.out == nil {
		if err := s.openSpill(p); err != nil {
			p.end(err)
			return
		}
	}
	p.work()
}

func (s *storage) openSpill(p *producer) error {
	log, err := s.drives[p.m].dir.Spill()
	s.must(p, err)
	p.unbook()
	p.out, err = p.m.node.OpenOutput(send.Config{
		Exchange: p.x.name, Subtask: p.index, Codec: p.x.codec, Ready: p.ready, Table: &p.table, DiskBuffers: diskBuffers,
		Disk: disk.NewSpill(disk.SpillConfig{Log: log, BufferSize: p.m.size, Logger: p.m.cfg.Logger}),
	}, endpoints(p.to), p.m.cfg.Pool)
	return err
}

// A keeper is a producer whose output is kept.
type keeper struct {
	*producer
	storage *storage
	kept    *disk.Keep
}

func (k *keeper) open() error {
	m := store.Manifest{
		Key:       store.Key{Exchange: k.x.name, Subtask: k.index},
		Producers: len(k.x.producers), Codec: uint8(k.x.codec), BufferSize: k.m.size,
	}
	for _, c := range k.to {
		m.Channels = append(m.Channels, store.Channel{Consumer: c.index})
	}
	log, err := k.storage.drives[k.m].dir.Keep(m)
	if err != nil {
		return err
	}
	k.unbook()
	cfg := disk.KeepConfig{Key: m.Key, To: endpoints(k.to), BufferSize: k.m.size, Log: log, Table: &k.table, Ready: k.ready, Logger: k.m.cfg.Logger}
	k.kept, err = k.m.node.OpenKeep(cfg, k.m.cfg.Pool, k.minimum()+diskBuffers)
	return err
}

func (k *keeper) work() {
	if k.kept == nil {
		k.w.must(k, k.open())
	}
	var err error
	for err == nil && len(k.script) > 0 {
		a := &k.script[0]
		if a.pause > 0 {
			k.sleep(a.pause)
			a.pause = 0
			return
		}
		err = k.do(a)
	}
	if err == nil {
		k.finishing = true
		err = k.kept.Finish()
	}
	if !k.blocked(err) {
		k.kept.Close()
		k.end(err)
	}
}

func (k *keeper) do(a *act) (err error) {
	channel := a.channel
	if channel >= 0 {
		channel %= len(k.to)
	}
	if a.event != nil {
		err = k.kept.Emit(channel, a.event)
	} else {
		err = k.write(channel, a.size)
	}
	if err == nil {
		k.note(channel, entry{size: a.size, event: a.event})
		k.script = k.script[1:]
		k.w.advance(1)
	}
	return err
}

func (k *keeper) write(channel, size int) error {
	record := make([]byte, size)
	fill(record, k.index, len(k.log))
	for !k.table.Append(channel, record) {
		alone, err := k.kept.Prepare(channel, size)
		if err != nil {
			return err
		}
		if alone != nil {
			return k.kept.Commit(channel, copy(alone, record))
		}
	}
	return nil
}

// consume is a consumer's step.
func (s *storage) consume(c *consumer) {
	if c.in == nil && s.keeps {
		s.openReplay(c)
	}
	c.work()
	for _, m := range s.machines {
		s.checkFiles(m)
	}
}

func (s *storage) openReplay(c *consumer) {
	wish := replay.Wish{Exchange: c.x.name, Consumer: c.index, All: true}
	for _, p := range c.x.producers {
		wish.Sources = append(wish.Sources, replay.Source{Node: p.m.cfg.Name})
	}
	asker := s.drives[c.m].replays.NewAsker(wish)
	c.unbook()
	var err error
	c.in, err = c.m.node.OpenInput(recv.Config{
		Exchange: c.x.name, Subtask: asker.Alias, Producers: len(wish.Sources),
		Events: c.events, DeferConfirm: c.confirms != byReading, Ready: c.ready,
	}, c.m.cfg.Pool)
	s.must(c, err)
	asker.Start(c.in)
}
