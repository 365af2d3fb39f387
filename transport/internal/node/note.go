package node

import "github.com/shuffled/shuffled/transport/internal/dispatch"

// Note sends a note to a node, which may be this one, and dials if need be.
func (n *Node) Note(to string, note dispatch.Note) {
	if to == n.cfg.Name {
		n.cfg.Notes(to, note.Data)
		return
	}
	w := n.Clock.Begin()
	defer w.Finish()
	if l := n.Links.Link(w, to); l != nil {
		if senderOf(l).Note(w, note); l.Trouble() != nil {
			l.Dial(w)
		}
	}
}
