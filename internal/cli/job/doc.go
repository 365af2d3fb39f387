// Package job runs jobs: records from one or more senders, through workers on
// one or more nodes, and their output back.
//
// It owns both ends of the protocol that senders speak with nodes. [Send] is one
// end and a [Host] the other; [Run] is both in one process. Moving bytes is left
// to the transport, processes to package worker, and files to packages format
// and parts.
//
// A sender has a session with each node: requests on an output to the node's
// control input, and replies on an output back. Records go on an exchange of the
// job's own, straight to each worker's input.
package job
