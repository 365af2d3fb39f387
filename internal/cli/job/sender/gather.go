package sender

import (
	"errors"
	"io"

	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/mapper"
)

// gatherBudget bounds the blocks that a sender is filling.
const gatherBudget = 4 << 20

// A gatherer collects a producer's records into a block for each worker, on routes
// that choose one for every record. That spares both ends the cost of a message
// for each, and lets a block go to a pipe as it is.
type gatherer struct {
	*producer
	size   int
	blocks []block // by channel

	mapped         *mapper.Reader // the producer's reader, if it is one
	sortKey, entry []byte
}

type block struct {
	records []byte
	count   int
}

// gatheringSender returns a function that sends records up to the next error.
func (p *producer) gatheringSender() func() error {
	channels := len(p.out.Consumers())
	fits := p.sender.node.Stats().Pool.Size - protocol.Envelope
	s := &gatherer{producer: p, size: min(gatherBudget/len(p.sender.producers)/channels, fits), blocks: make([]block, channels)}
	s.mapped, _ = p.reader.(*mapper.Reader)
	_, size := p.reader.Progress()
	mayWait, sorted := size < 0 || s.mapped != nil, p.sender.Exchange.Sorted()
	channel, place := p.out.Subtask()%channels-1, p.sender.placement
	var owners []int
	if p.keyed != nil {
		owners = place.Table.Owners()
	}
	return func() error {
		for {
			if mayWait && !sorted && !p.reader.Ready() {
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
				key := p.key()
				group, err := place.Hash.Group(key, len(owners))
				if err == nil && sorted {
					record, err = s.sortEntry(key, record)
				}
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

func (s *gatherer) add(channel int, record []byte) error {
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

func (s *gatherer) flush() error {
	for channel := range s.blocks {
		if err := s.empty(channel); err != nil {
			return err
		}
	}
	return nil
}

func (s *gatherer) empty(channel int) error {
	b := s.blocks[channel]
	if b.count == 0 {
		return nil
	}
	s.blocks[channel] = block{records: b.records[:0]}
	return s.send(channel, b.records, b.count)
}

func (s *gatherer) send(channel int, records []byte, count int) error {
	space, err := s.out.Reserve(channel, protocol.BlockPrefix+len(records))
	if err != nil {
		return err
	}
	return s.commit(space, records, count)
}
