package dispatch

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// localRoom is how much is gathered before it is handed to the consumers.
const localRoom = 256 << 10

// A loop is the link of a node to itself. It has no log: the holder of the turn hands
// each frame straight over, with a reference to the producer's own memory.
type loop struct{ peer *Peer }

// NewLocal returns a peer that is the node itself.
func NewLocal(env *Env) *Peer {
	l := new(loop)
	l.peer = NewPeer(env, l)
	l.peer.local = true
	return l.peer
}

func (l *loop) Name() string       { return l.peer.env.Name }
func (*loop) RTT() time.Duration   { return 0 }
func (*loop) Trouble() error       { return nil }
func (*loop) State() stream.State  { return stream.State{Version: wire.V2, Room: localRoom} }
func (*loop) Dial(*work.List)      {}
func (*loop) Unpin(_, _ uint32)    {}
func (*loop) TakeLeave(*work.List) {}

func (*loop) Violate(_ *work.List, err error) {
	if err != nil {
		panic("dispatch: a local channel broke the protocol: " + err.Error())
	}
}

func (l *loop) Send(w *work.List, entries []stream.Entry, _ int, p stream.Patience) stream.State {
	for i := range entries {
		if e := &entries[i]; e.Frame.Kind.FromConsumer() {
			l.Violate(w, l.peer.Sender.answer(&e.Frame))
		} else {
			l.Violate(w, l.peer.Receiver.receiveLocal(w, e))
		}
		entries[i].Page.Release()
	}
	l.peer.Sender.answered(w)
	l.Violate(w, l.peer.Receiver.receivedLocal(w, p.Bytes == 0))
	return l.State()
}
