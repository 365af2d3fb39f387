// Package link is the protocol: the state of one node, its links to its peers,
// and the channels on them. It is handed bytes and time by a [Host] and its
// sockets, starts no goroutines and never waits, so the same code runs under the
// event loop, under TLS and in the simulation.
//
// A record's way through the files:
//
//	lane.go       a producer's open chunks; carve.go makes them, flush.go times them
//	backlog.go    what waits to be sent; backpressure.go bounds it
//	balance.go    binding unbound records to channels; reroute.go keeps them
//	pump.go       spending credit
//	send.go       the numbered log of frames, and the watermark
//	conn.go       batches for the socket
//	receive.go    frames from the socket, or from this node itself
//	inchan.go     queueing, in the memory that pack.go finds
//	take.go       what the consumer sees, with assemble.go and events.go
//	grant.go      credit for what it has released; reclaim.go takes credit back
//	confirm.go    its last word on each record
//
// One mutex per [Node] guards all state. It is taken per frame and never per
// record, and is not held across a system call, a codec or the copy of a large
// payload from a socket. A call that cannot go on returns [ErrWouldBlock], and
// the subtask's ready channel is signalled when it is worth repeating.
package link
