package transport

import (
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/registry"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/stream"
)

// Stats is a snapshot of a node and its running subtasks.
type Stats struct {
	Pool       buffer.Stats
	LargeBytes int   // in records that are larger than a buffer, outside the pool
	OnDisk     int64 // bytes that count against [Config.SpillLimit], spilled and kept
	Peers      []PeerStats
	Outputs    []OutputStats
	Inputs     []InputStats
}

// PeerStats is a snapshot of the link to another node. Its counts start again if
// that node restarts.
type PeerStats struct {
	Name        string
	Connected   bool
	Connections int           // made so far
	RoundTrip   time.Duration // the least on this connection
	// Unsent is what the watermarks gate: bytes that the kernel has yet to take.
	Unsent, PeakUnsent int
	// BytesSent and BytesReceived count the wire, with headers and after compression.
	BytesSent, BytesReceived uint64
	Err                      error // why it is not connected, if known
}

// Blocked is time spent held up, by cause. It includes a stall that is going on.
type Blocked struct {
	Credit    time.Duration // the consumer is behind, or has not opened
	Watermark time.Duration // the link is full, or down
	Pool      time.Duration // the output has all the memory that it may
	Alignment time.Duration // the consumer waits for the other producers to reach a barrier
}

// OutputStats is a snapshot of an output. A broadcast record counts once for
// each channel.
type OutputStats struct {
	Exchange string
	Subtask  int
	Attempt  uint64
	// Records have been written, Confirmed of them by their consumers. Rerouted
	// counts each time that one was taken back from a lost consumer.
	Records, Confirmed, Rerouted uint64
	Backlog                      credit.Amount // written and not yet sent
	Buffers, BufferLimit         int           // held now, and the most that it may
	Blocked                      Blocked       // the producer's own waits
	Spilled                      uint64        // bytes of records written to disk so far
	OnDisk                       int64         // bytes in its files now, until it has finished
	Channels                     []ChannelStats
}

// InputStats is a snapshot of an input.
type InputStats struct {
	Exchange             string
	Subtask              int
	Attempt              uint64
	Records, Confirmed   uint64        // handed to the consumer, a frame at a time, and confirmed
	Rate                 float64       // records a second lately, while the consumer has had any
	Buffers, BufferLimit int           // held now, and the most that it may
	Idle                 time.Duration // spent with nothing to read
	Aligning             time.Duration // spent with some channels stopped at a barrier
	EventTime            int64         // the last that was delivered, or [NoTime]
	Channels             []ChannelStats
}

// ChannelStats is a snapshot of one end of a channel. The channels from one node to one input
// share their Credit, and the Frames that they share are divided among them.
type ChannelStats struct {
	Other Endpoint // the subtask at the other end
	Local bool     // it is on this node, so Bytes did not cross the network
	Open  bool     // it is there, and the channel has not ended
	// Records, Bytes and Frames have been sent or received. Bytes are records and
	// their lengths, before compression.
	Records, Confirmed, Bytes, Frames uint64
	Credit                            credit.Amount // granted and not used
	Backlog                           credit.Amount // queued at this end
	Blocked                           Blocked       // at an output: having something to send, and not being able to
	// Awaited is true if this end's subtask is waiting for the other end just now.
	Awaited bool
	// EventTime is, at an input, the producer's time as far as the channel has been read, or
	// [NoTime]. Idle says that it is left out of the least time.
	EventTime int64
	Idle      bool
}

// Totals are the figures of one exchange's subtasks on a node.
type Totals struct {
	// Exchange is empty for the sum of those beyond the node's first 256.
	Exchange string
	// These are the sums of the like fields of [OutputStats] and [InputStats] since the node
	// started, with the subtasks that have ended. Written and Read are their Records.
	Written, Confirmed, Rerouted, Spilled, Read uint64
	Blocked                                     Blocked
	Idle, Aligning                              time.Duration

	Attempt         uint64 // of the subtask that opened last
	Outputs, Inputs int    // open now
	Backlog         uint64 // bytes that those outputs have yet to send
	EventTime       int64  // the least of those inputs', or [NoTime]
}

// Totals returns those of each exchange that the node has had a subtask of, in order of name.
func (n *Node) Totals() []Totals {
	return convert(n.core.Registry.Totals(), func(t registry.Totals) Totals {
		return Totals{
			Exchange: t.Exchange, Written: t.Written, Confirmed: t.Confirmed, Rerouted: t.Rerouted, Spilled: t.Spilled, Read: t.Read,
			Blocked: Blocked(t.Blocked), Idle: t.Idle, Aligning: t.Aligning,
			Attempt: t.Attempt, Outputs: t.Outputs, Inputs: t.Inputs, Backlog: t.Backlog, EventTime: t.EventTime,
		}
	})
}

// Stats returns a snapshot of the node. It stops one subtask at a time, for as long as it
// takes to copy that one's channels.
func (n *Node) Stats() Stats { return n.stats(true) }

// Summary is Stats without the channels, of which a wide exchange has very many.
func (n *Node) Summary() Stats { return n.stats(false) }

func (n *Node) stats(channels bool) Stats {
	s := n.core.Stats(channels)
	return Stats{
		Pool: n.pool.Stats(), LargeBytes: s.LargeBytes, OnDisk: n.onDisk(),
		Peers:   convert(s.Peers, func(p stream.Stats) PeerStats { return PeerStats(p) }),
		Outputs: convert(s.Outputs, outputStats),
		Inputs:  convert(s.Inputs, func(in recv.Stats) InputStats { return inputStats(in, n.replays.Consumer(in.Subtask)) }),
	}
}

// Stats returns a snapshot of the output, even after Close. Any goroutine may
// call it.
func (o *Output) Stats() OutputStats { return outputStats(o.core.Stats(true)) }

// Stats returns a snapshot of the input, even after Close, without the channels
// that have ended and been confirmed. Any goroutine may call it.
func (in *Input) Stats() InputStats {
	return inputStats(in.core.Stats(true), in.id.Subtask)
}

func outputStats(s send.Stats) OutputStats {
	return OutputStats{
		Exchange: s.Exchange, Subtask: s.Subtask, Attempt: s.Attempt, Records: s.Records, Confirmed: s.Confirmed, Rerouted: s.Rerouted,
		Backlog: s.Backlog, Buffers: s.Buffers, BufferLimit: s.BufferLimit, Blocked: Blocked(s.Blocked), Spilled: s.Spilled, OnDisk: s.OnDisk,
		Channels: convert(s.Channels, func(c send.ChannelStats) ChannelStats {
			return ChannelStats{
				Other: Endpoint(c.Other), Local: c.Local, Open: c.Open, Awaited: c.Awaited,
				Records: c.Records, Confirmed: c.Confirmed, Bytes: c.Bytes, Frames: c.Frames,
				Credit: c.Credit, Backlog: c.Backlog, Blocked: Blocked(c.Blocked), EventTime: NoTime,
			}
		}),
	}
}

// inputStats takes the subtask by which the input's user knows it. The core knows a replay by an alias.
func inputStats(s recv.Stats, subtask int) InputStats {
	return InputStats{
		Exchange: s.Exchange, Subtask: subtask, Records: s.Records, Confirmed: s.Confirmed, Rate: s.Rate,
		Buffers: s.Buffers, BufferLimit: s.BufferLimit, Idle: s.Idle, Attempt: s.Attempt, Aligning: s.Aligning, EventTime: s.EventTime,
		Channels: convert(s.Channels, func(c recv.ChannelStats) ChannelStats {
			return ChannelStats{
				Other: Endpoint(c.Other), Local: c.Local, Open: c.Open, Awaited: c.Awaited,
				Records: c.Records, Confirmed: c.Confirmed, Bytes: c.Bytes, Frames: c.Frames, Credit: c.Credit, Backlog: c.Backlog,
				EventTime: c.EventTime, Idle: c.Idle,
			}
		}),
	}
}

func convert[A, B any](from []A, f func(A) B) []B {
	to := make([]B, len(from))
	for i, a := range from {
		to[i] = f(a)
	}
	return to
}
