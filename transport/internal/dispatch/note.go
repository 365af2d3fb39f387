package dispatch

import (
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A Note is a message from one node to another that belongs to no channel. It may be lost, so
// whoever needs an answer sends it again.
type Note struct {
	Data []byte
	// Refused, if set, is run if the peer speaks version 1, which has no notes.
	Refused work.Task
}

// Note sends a note once the link is up.
func (s *Sender) Note(w *work.List, n Note) {
	s.post(w, func(m *mail) { m.notes = append(m.notes, n) })
}

func (s *Sender) sendNotes(b *Batch, fresh []Note) {
	if s.notes = append(s.notes, fresh...); s.version == 0 || b.Room <= 0 {
		s.notes = s.notes[max(0, len(s.notes)-maxGivenUp):]
		return
	}
	for _, n := range s.notes {
		if s.version >= wire.V2 {
			b.control(wire.Frame{Kind: wire.KindNote, Payload: n.Data})
			b.Hurry()
		} else if n.Refused != nil {
			b.W.Do(n.Refused)
		}
	}
	s.notes = nil
}
