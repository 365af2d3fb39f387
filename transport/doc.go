// Package transport moves records from producer subtasks to consumer subtasks,
// within a process and across machines, in bounded memory. It owns nodes, outputs,
// inputs and events. Which consumer a record is for is the caller's choice, or
// that of package router.
//
// A process usually has one [Node]. It has a name, a pool of buffers, and one TCP
// connection to each node that it talks to.
//
// An exchange is a named edge between producers and consumers. These are its
// subtasks, and they may open in any order. A producer writes records, which are
// slices of bytes, to an [Output]. That has one ordered channel to each consumer's
// [Input]. Nothing is sent until the consumer has said that it has room, which is
// called credit. So a slow consumer slows its own producers and nobody else.
//
// If a connection breaks and mends within [Config.ReconnectTimeout], every record
// still arrives exactly once and in channel order. Otherwise both ends get an [Error].
// A producer knows that all is well when [Output.Finish] returns nil, and a
// consumer when [Input.Next] has returned false and [Input.Err] returns nil.
//
// The repository's docs/embedding.md is the guide, and starts with a whole program.
//
// Under the race detector, or with the build tag shuffled_checked, released
// memory is filled with 0xDB, and [Node.Close] reports any [Batch] that was
// never released.
//
// Plain TCP runs on gnet. Importing that closes the default pool of the ants
// library, and leaves two goroutines running.
package transport
