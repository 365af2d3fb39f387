// Package gateway runs a node's standing exchanges, and serves them to clients over gRPC.
// It owns the limits on clients. The service's contract is api/shuffled/v1/exchange.proto.
//
// A record stays on its producer's node until a consumer has acknowledged it, and moves only
// when one asks for it:
//
//	producer ──► lane ──► taker ══ GIVE ══► consumer
//	   ▲                    ▲                  │
//	   └── acknowledged ────┴═══ WANT, DONE ═══┘
//
// Each node that has places keeps a session with each node that has an api address, itself
// included. A session is an output of the transport each way, and its notes are in
// link/link.proto. Whenever a consumer or a session ends, the producer's node takes back
// what was out with it. That is the only way of recovering, on every route.
//
// The transport's own routes are not used, for three reasons. They tell a producer how many
// records are confirmed, and a client must be told which. They queue records before a
// consumer, where one that has stopped would keep them unseen. And clients must share
// outputs, in which one client's records for an empty place would hold up another's.
package gateway
