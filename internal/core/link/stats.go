package link

import (
	"time"

	"github.com/shuffled/shuffled/credit"
)

// PeerStats is a snapshot of a link. Package transport documents these fields
// and those of the other snapshots, whose methods any goroutine may call.
type PeerStats struct {
	Name                     string
	Connected                bool
	Connections              int
	RoundTrip                time.Duration
	Unsent, PeakUnsent       int
	BytesSent, BytesReceived uint64
	Err                      error
}

// ChannelStats is a snapshot of either end of a channel.
type ChannelStats struct {
	Other                             Endpoint
	Local, Open                       bool
	Records, Confirmed, Bytes, Frames uint64
	Credit, Backlog                   credit.Amount
	Blocked                           Blocked
}

// OutputStats is a snapshot of an output.
type OutputStats struct {
	Exchange                     string
	Subtask                      int
	Records, Confirmed, Rerouted uint64
	Backlog                      credit.Amount
	Buffers, BufferLimit         int
	Blocked                      Blocked
	Channels                     []ChannelStats
}

// InputStats is a snapshot of an input.
type InputStats struct {
	Exchange             string
	Subtask              int
	Records, Confirmed   uint64
	Rate                 float64
	Buffers, BufferLimit int
	Idle                 time.Duration
	Channels             []ChannelStats
}

// Stats is a snapshot of a node.
type Stats struct {
	LargeBytes int
	Peers      []PeerStats
	Outputs    []OutputStats
	Inputs     []InputStats
}

// Stats returns a snapshot of the node.
func (n *Node) Stats() Stats {
	n.lock()
	defer n.unlock()
	s := Stats{LargeBytes: n.largeBytes}
	for _, p := range n.peers {
		ps := PeerStats{
			Name: p.name, Connected: p.conn != nil, Connections: p.connections, RoundTrip: p.rtt,
			PeakUnsent: p.peakUnsent, BytesSent: p.bytesSent, BytesReceived: p.bytesReceived, Err: p.lastErr,
		}
		if p.conn != nil {
			ps.Unsent = p.conn.unsent
		}
		s.Peers = append(s.Peers, ps)
	}
	for _, o := range n.outputs {
		if !o.done {
			s.Outputs = append(s.Outputs, o.stats())
		}
	}
	for _, in := range n.inputs {
		s.Inputs = append(s.Inputs, in.stats())
	}
	return s
}

// Stats returns a snapshot of the output.
func (o *Output) Stats() OutputStats {
	o.node.lock()
	defer o.node.unlock()
	return o.stats()
}

func (o *Output) stats() OutputStats {
	now := o.node.now
	s := OutputStats{
		Exchange: o.cfg.Exchange, Subtask: o.cfg.Subtask,
		Records: o.written, Confirmed: o.confirmed, Rerouted: o.rerouted, Backlog: o.shared.amount(),
		Buffers: o.share.Held(), BufferLimit: o.share.Limit(), Blocked: o.stall.read(now),
	}
	for _, ch := range o.channels {
		backlog := ch.queue.amount()
		s.Backlog.Bytes += backlog.Bytes
		s.Backlog.Records += backlog.Records
		if ch.keepShare != nil {
			s.Buffers += ch.keepShare.Held()
			s.BufferLimit += ch.keepShare.Limit()
		}
		s.Channels = append(s.Channels, ChannelStats{
			Other: ch.to, Local: ch.peer.local, Open: ch.state == open && !ch.ending,
			Records: ch.total.records, Confirmed: ch.total.confirmed, Bytes: ch.total.bytes, Frames: ch.total.frames,
			Credit: ch.ledger.Available(), Backlog: backlog, Blocked: ch.stall.read(now),
		})
	}
	return s
}

func (q *backlog) amount() credit.Amount {
	return credit.Amount{Bytes: uint64(q.bytes), Records: uint64(q.records)}
}

// Stats returns a snapshot of the input.
func (in *Input) Stats() InputStats {
	in.node.lock()
	defer in.node.unlock()
	return in.stats()
}

func (in *Input) stats() InputStats {
	s := InputStats{
		Exchange: in.cfg.Exchange, Subtask: in.cfg.Subtask, Records: in.delivered, Confirmed: in.drained,
		Rate: float64(in.recordRate.In(time.Hour)) / time.Hour.Seconds(), Idle: in.idle,
		Buffers: in.share.Held(), BufferLimit: in.share.Limit(),
	}
	if in.cfg.DeferConfirm {
		s.Confirmed = in.confirmed
	}
	if in.idleSince != 0 {
		s.Idle += in.node.now - in.idleSince
	}
	for _, ch := range in.channels {
		spent := ch.ledger.Spent()
		s.Channels = append(s.Channels, ChannelStats{
			Other: ch.from, Local: ch.peer.local, Open: !ch.ended && !ch.detached,
			Records: spent.Records, Confirmed: ch.confirmed, Bytes: ch.bytes, Frames: ch.frames, Credit: ch.ledger.Available(),
			Backlog: credit.Amount{Bytes: spent.Bytes - ch.released.Bytes, Records: spent.Records - ch.released.Records},
		})
	}
	return s
}
