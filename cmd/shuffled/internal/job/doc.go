// Package job runs a whole job in one process: [Run] starts nodes for its length,
// and sends to them.
//
// A job is records from one or more senders, through workers on one or more nodes,
// and their output back. Package sender is one end of it, package host the other,
// and package protocol what they say to each other.
package job
