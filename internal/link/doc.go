// Package link is the protocol: the state of one node, its links to its peers,
// and the channels on them. It is handed bytes and time by a [Host] and its
// sockets, starts no goroutines and never waits, so the same code runs under the
// event loop, under TLS and in the simulation.
//
// A record's way through the files:
//
//	output.go, lane.go   a producer's open chunks, and when they are sent
//	balance.go           binding unbound records to channels; reroute.go keeps them
//	outchan.go           spending credit
//	peer.go, send.go     the numbered log of frames, and the watermark
//	receive.go           frames from the socket, or from this node itself
//	inchan.go, grant.go  queueing, and granting credit
//	take.go, events.go   what the consumer sees; confirm.go answers for it
//
// One mutex per [Node] guards all state. It is taken per frame and never per
// record, and is not held across a system call, a codec or the copy of a large
// payload from a socket. A call that cannot go on returns [ErrWouldBlock], and
// the subtask's ready channel is signalled when it is worth repeating.
package link
