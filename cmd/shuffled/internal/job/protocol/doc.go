// Package protocol is what the senders of a job and its nodes say to each other.
// It owns the messages and their bounds, and holds no state: when to say what is
// left to packages sender and host.
//
// A sender has a session with each node: a [Request] goes on an output to the
// node's control input, and replies come on an output back. Records go on an
// exchange of the job's own, straight to each worker's input, as blocks or each as
// a [Record]. README.md in this folder describes every message.
package protocol
