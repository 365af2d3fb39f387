package node

import (
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A peer is the channels to and from one node. It is the [stream.User] of their link.
type peer struct {
	node     *Node
	link     stream.Carrier
	sender   *send.Sender
	receiver *recv.Receiver
}

func (n *Node) newPeer(link stream.Carrier, local bool) *peer {
	return &peer{n, link, send.NewSender(&n.outEnv, link, local), recv.NewReceiver(&n.inEnv, link, local)}
}

func peerOf(l *stream.Link) *peer { return l.User().(*peer) }

// Receive implements [stream.User].
func (p *peer) Receive(w *work.List, frames []wire.Frame, page *memory.Page) error {
	producers := false
	for i := range frames {
		switch f := &frames[i]; {
		case f.Kind == wire.KindNote:
			p.node.hearNote(p.link.Name(), f.Payload)
		case !f.Kind.FromConsumer():
			producers = true
		}
	}
	if err := p.sender.Answer(w, frames); err != nil || !producers {
		return err
	}
	return p.receiver.Receive(w, frames, page)
}

// Hear implements [stream.User].
func (p *peer) Hear(w *work.List, n stream.News) {
	p.receiver.Hear(w, n)
	p.sender.Hear(w, n)
}

// Busy implements [stream.User].
func (p *peer) Busy() bool { return p.sender.Trunks() > 0 || p.receiver.Busy() }

// Trunks implements [stream.User].
func (p *peer) Trunks() int { return p.sender.Trunks() + p.node.cfg.MaxTrunks }

// takeLeave says goodbye, after the last words of every input and output.
func takeLeave(w *work.List, l *stream.Link) {
	p := peerOf(l)
	p.receiver.Close(w, work.Func(func(w *work.List) { p.sender.Close(w, work.Func(l.TakeLeave)) }))
}
