// Package dispatch runs the channels of one link, in each direction. It owns the link's
// accounts, the order in which outputs get to send, and the pages that are being filled
// from the link. It is also the one place that knows how the versions of the protocol
// differ. It knows nothing of sockets or routes.
//
// A trunk is the channels from one output to one node, and a slot is a channel's place
// in it. An account is the credit of the channels from one node to one input.
//
//	sender.go    the turn to send, and what is posted to its holder
//	account.go   credit at the producers' node, and who waits for it
//	line.go      trunks that need the same accounts, taken in turn
//	batch.go     what an output may do with the turn
//	answers.go   frames from consumers
//	report.go    frames to producers
//	receiver.go  frames from producers
//	meet.go      joining channels to their inputs
//	inlet.go     dealing records out to an input
//	place.go     large records that arrive in their own memory
//	unpack.go    compressed bundles
//	note.go      messages that belong to no channel
//	local.go     the link of a node to itself
//
// The [Sender] has no lock around its state: that belongs to whoever has its turn. The
// [Receiver] has one, under which it takes an input's or the registry's. Neither of those
// ever takes another.
package dispatch

import (
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Env is what all of a node's peers share.
type Env struct {
	Name        string
	BufferSize  int
	MaxRecord   int
	MaxChannels int // from one peer; half of them may be waiting for their inputs
	MaxTrunks   int // the same, for the trunks that hold them
	OrphanTime  time.Duration
	Directory   Directory
	Notes       func(from string, data []byte) // must neither wait nor keep data

	orphans atomic.Int64
}

// A Link carries a peer's frames. [stream.Link] documents the methods.
type Link interface {
	Name() string
	RTT() time.Duration
	Trouble() error
	State() stream.State
	Send(w *work.List, entries []stream.Entry, records int, p stream.Patience) stream.State
	Dial(w *work.List)
	Unpin(first, last uint32)
	Violate(w *work.List, err error)
	TakeLeave(w *work.List)
}

// A Peer is the channels to and from one node. It is the [stream.User] of their link.
type Peer struct {
	Sender   Sender
	Receiver Receiver

	env   *Env
	link  Link
	local bool
}

// NewPeer returns a peer without channels.
func NewPeer(env *Env, link Link) *Peer {
	p := &Peer{env: env, link: link}
	p.Sender.init(p)
	p.Receiver.init(p)
	return p
}

// Receive implements [stream.User].
func (p *Peer) Receive(w *work.List, v wire.Version, f *wire.Frame) error {
	if f.Kind == wire.KindNote && p.env.Notes != nil {
		p.env.Notes(p.link.Name(), f.Payload)
		return nil
	}
	if f.Kind.FromConsumer() {
		return p.Sender.answer(f)
	}
	return p.Receiver.receive(w, v, f)
}

// Received implements [stream.User].
func (p *Peer) Received(w *work.List) error {
	p.Sender.answered(w)
	return p.Receiver.received(w)
}

// Hear implements [stream.User].
func (p *Peer) Hear(w *work.List, n stream.News) {
	if n.Kind >= stream.Over {
		p.Receiver.fail(w, n)
	}
	p.Sender.hear(w, n)
}

// Busy implements [stream.User].
func (p *Peer) Busy() bool { return p.Sender.live.Load()+p.Receiver.live.Load() > 0 }
