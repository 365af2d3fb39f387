package sender

import (
	"encoding/binary"
	"math/rand/v2"

	"github.com/shuffled/shuffled/internal/cli/admin"
)

const (
	trackedKeys = 64
	sampleEvery = 64 // on average; the gaps are random, so that no pattern hides a key
)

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
