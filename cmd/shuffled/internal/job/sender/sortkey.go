package sender

import (
	"encoding/binary"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/sorter"
)

// sortEntry returns the current record as a node's sorter takes it. The sender
// makes the sort key, so that a value that will not do is refused with its file
// and line, and no node reads a format.
func (s *gatherer) sortEntry(key, record []byte) (entry []byte, err error) {
	s.sortKey, err = s.reader.AppendSortKey(s.sortKey[:0], key)
	if err != nil {
		return nil, err
	}
	// A node keeps equal keys in the order in which they come, which is chance
	// among senders and among mappers.
	if s.sender.Senders > 1 {
		s.sortKey = append(s.sortKey, byte(s.sender.Sender))
	}
	if s.mapped != nil {
		s.sortKey = binary.BigEndian.AppendUint32(s.sortKey, uint32(s.mapped.File()))
	}
	if protocol.BlockPrefix+sorter.MaxOverhead+len(s.sortKey)+len(record) > protocol.MaxMessage {
		return nil, s.reader.Refuse("the record and the key that it sorts by are together over the limit of 16 MiB")
	}
	s.entry = sorter.AppendEntry(s.entry[:0], s.sortKey, record)
	return s.entry, nil
}
