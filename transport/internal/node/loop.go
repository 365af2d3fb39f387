package node

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// loopRoom is how much is gathered before it is handed to the consumers.
const loopRoom = 256 << 10

// A loop is a link of a node to itself. It has no log: each frame is handed straight over, with a
// reference to its sender's own memory.
type loop struct{ peer *peer }

func (n *Node) newLoop() *peer {
	l := new(loop)
	l.peer = n.newPeer(l, true)
	return l.peer
}

func (l *loop) Name() string     { return l.peer.node.cfg.Name }
func (*loop) RTT() time.Duration { return 0 }
func (*loop) Trouble() error     { return nil }
func (*loop) Ask() stream.State  { return stream.State{Met: true, Room: loopRoom} }
func (*loop) Dial(*work.List)    {}
func (*loop) Unpin(uint32)       {}

func (*loop) Violate(_ *work.List, err error) {
	if err != nil {
		panic("node: a local channel broke the protocol: " + err.Error())
	}
}

// Send is given frames that are all from producers, or all from consumers.
func (l *loop) Send(w *work.List, entries []stream.Entry, _ int, p stream.Patience) stream.State {
	if len(entries) > 0 && entries[0].Frame.Kind.FromConsumer() {
		for i := range entries {
			l.Violate(w, l.peer.sender.Answer(w, []wire.Frame{entries[i].Frame}))
		}
	} else if len(entries) > 0 || p.Bytes == 0 {
		l.peer.receiver.ReceiveLocal(w, entries, p.Bytes == 0)
	}
	for i := range entries {
		entries[i].Page.Release()
	}
	return l.Ask()
}
