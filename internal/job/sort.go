package job

import (
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"

	"github.com/shuffled/shuffled/internal/admin"
	"github.com/shuffled/shuffled/internal/worker"
)

const (
	// sortBudget bounds the blocks that a sender is filling.
	sortBudget = 4 << 20

	trackedKeys = 64
	sampleEvery = 64 // on average; the gaps are random, so that no pattern hides a key
)

// A sorter gathers a producer's records into a block for each worker, on routes
// that choose one for every record. That spares both ends the cost of a message
// for each, and lets a block go to a pipe as it is.
type sorter struct {
	*producer
	size   int
	blocks []block // by channel
}

type block struct {
	records []byte
	count   int
}

// sortingSender returns a function that sends records up to the next error.
func (p *producer) sortingSender() func() error {
	channels := len(p.out.Consumers())
	fits := p.sender.node.Stats().Pool.Size - envelope
	s := &sorter{producer: p, size: min(sortBudget/len(p.sender.producers)/channels, fits), blocks: make([]block, channels)}
	_, size := p.reader.Progress()
	mayWait := size < 0
	channel, place := p.out.Subtask()%channels-1, p.sender.placement
	var owners []int
	if p.keyed != nil {
		owners = place.Table.Owners()
	}
	return func() error {
		for {
			if mayWait && !p.reader.Ready() {
				if err := s.flush(); err != nil {
					return err
				}
			}
			record, err := p.reader.Next()
			if err != nil {
				if errors.Is(err, io.EOF) {
					if err := s.flush(); err != nil {
						return err
					}
				}
				return err
			}
			if owners != nil {
				group, err := place.Hash.Group(p.key(), len(owners))
				if err != nil {
					return err
				}
				channel = owners[group]
			} else if channel++; channel == channels {
				channel = 0
			}
			if err := s.add(channel, record); err != nil {
				return err
			}
		}
	}
}

func (s *sorter) add(channel int, record []byte) error {
	b := &s.blocks[channel]
	if len(b.records)+len(record) > s.size {
		if err := s.empty(channel); err != nil {
			return err
		}
		if len(record) > s.size {
			return s.send(channel, record, 1)
		}
	}
	b.records = append(b.records, record...)
	b.count++
	return nil
}

func (s *sorter) flush() error {
	for channel := range s.blocks {
		if err := s.empty(channel); err != nil {
			return err
		}
	}
	return nil
}

func (s *sorter) empty(channel int) error {
	b := s.blocks[channel]
	if b.count == 0 {
		return nil
	}
	s.blocks[channel] = block{records: b.records[:0]}
	return s.send(channel, b.records, b.count)
}

func (s *sorter) send(channel int, records []byte, count int) error {
	space, err := s.out.Reserve(channel, worker.BlockPrefix+len(records))
	if err != nil {
		return err
	}
	return s.commit(space, records, count)
}

// key returns the current record's key, and samples it for status.
func (p *producer) key() []byte {
	key := p.reader.Key()
	if p.unsampled--; p.unsampled < 0 {
		p.unsampled = rand.IntN(2*sampleEvery - 1)
		p.sender.sample(key)
	}
	return key
}

// sample puts the key's owner in front of it, since the sketch keeps too little
// of a long key to find that later.
func (s *sender) sample(key []byte) {
	if s.hot == nil {
		return
	}
	if _, subtask, err := s.placement.Locate(key); err == nil {
		s.hot.Add(append(binary.BigEndian.AppendUint16(nil, uint16(subtask)), key...))
	}
}

func (s *sender) hotKeys() (keys []admin.HotKey) {
	for _, e := range s.hot.Top(10) {
		subtask := int(binary.BigEndian.Uint16([]byte(e.Key)))
		keys = append(keys, admin.HotKey{Key: e.Key[2:], Subtask: subtask, Records: (e.Count - e.Error) * sampleEvery})
	}
	return keys
}
