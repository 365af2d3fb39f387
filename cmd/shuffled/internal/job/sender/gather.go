package sender

import (
	"cmp"
	"errors"
	"io"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/mapper"
	"github.com/shuffled/shuffled/router"
)

// gatherBudget bounds the blocks that a sender is filling.
const gatherBudget = 4 << 20

// runLength keeps a run of rows in the first-level cache.
const runLength = 128

// A gatherer collects a producer's records into a block for each worker, on routes
// that choose one for every record. That spares both ends the cost of a message
// for each, and lets a block go to a pipe as it is.
type gatherer struct {
	*producer
	size   int
	blocks []block // by channel

	mapped         *mapper.Reader // the producer's reader, if it is one
	sortKey, entry []byte

	rows     [runLength]format.Keyed
	channels [runLength]uint16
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
	var owners []uint16 // narrow, to stay in the cache
	if p.keyed != nil {
		for _, owner := range place.Table.Owners() {
			owners = append(owners, uint16(owner))
		}
	}
	// Only the reader's current record can be refused, so runs are for a hash that takes any key.
	files, _ := p.reader.(*format.Reader)
	inRuns := files != nil && owners != nil && !sorted && place.Hash.Name == router.XXHash().Name
	return func() error {
		for {
			if inRuns {
				if err := s.addRuns(files, owners); err != nil {
					return err
				}
			}
			if mayWait && !sorted && !p.reader.Ready() {
				if err := s.flush(); err != nil {
					return err
				}
			}
			record, err := p.reader.Next()
			if err != nil {
				if errors.Is(err, io.EOF) {
					if err := cmp.Or(p.reader.MissingKey(), s.flush()); err != nil {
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
				channel = int(owners[group])
			} else {
				channel++
				if channel == channels {
					channel = 0
				}
			}
			if err := s.add(channel, record); err != nil {
				return err
			}
		}
	}
}

// addRuns takes the rows that the reader can give many at a time. One pass hashes them
// and another copies them, which is much faster than doing both for each in turn.
func (s *gatherer) addRuns(r *format.Reader, owners []uint16) error {
	group := s.sender.placement.Hash.Group
	for {
		run, count := r.NextKeyed(s.rows[:])
		if count == 0 {
			return nil
		}
		for i, row := range s.rows[:count] {
			g, _ := group(run[row.Key:row.KeyEnd], len(owners))
			s.channels[i] = owners[g]
		}
		start := 0
		for i, row := range s.rows[:count] {
			s.sender.sample(run[row.Key:row.KeyEnd])
			if err := s.add(int(s.channels[i]), run[start:row.End]); err != nil {
				return err
			}
			start = row.End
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
