// Package router decides which consumer gets each record. It owns the routes,
// the key hashes and the key-group tables, and leaves frames and sockets to
// package transport.
//
// Each route wraps a [transport.Output] and, like it, belongs to one goroutine.
// Events, Finish and Close stay with the output.
//
//   - [ByLoad] sends a record to the consumer with the most credit.
//   - [Rebalance] takes the consumers in turn.
//   - [Broadcast] sends every record to all of them.
//   - [Forward] sends producer i's records to consumer i.
//   - [ByKey] sends a record to the owner of its key.
//   - [ByBucket] sends all of a table's bucket to one consumer.
//
// Errors from the output are passed on as they are. The package's own wrap
// [transport.ErrInvalid], [transport.ErrMismatch] or [ErrKeyType] where one fits.
//
// For the rescale route, open each output to just the consumers that [Pointwise]
// gives, and use Rebalance or ByLoad on it.
package router
