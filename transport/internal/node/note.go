package node

import "github.com/shuffled/shuffled/transport/internal/wire"

// Note sends a message that belongs to no channel to a node, which may be this one, and dials if need be.
// It may be lost, so whoever needs an answer sends it again.
func (n *Node) Note(to string, data []byte) {
	if to == n.cfg.Name {
		n.hearNote(to, data)
		return
	}
	w := n.Clock.Begin()
	defer w.Finish()
	if l := n.Links.Link(w, to); l != nil {
		peerOf(l).sender.Tell(w, wire.Frame{Kind: wire.KindNote, Payload: data})
		if l.Trouble() != nil {
			l.Dial(w)
		}
	}
}

func (n *Node) hearNote(from string, data []byte) {
	if n.cfg.Notes != nil {
		n.cfg.Notes(from, data)
	}
}
