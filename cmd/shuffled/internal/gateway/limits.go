package gateway

import (
	"time"

	"github.com/shuffled/shuffled/transport"
)

// Limits that clients meet. The .proto file and docs/clients.md state them.
const (
	// MaxClients is how many streams a node serves at once.
	MaxClients = 4096
	// MaxRecord bounds a record's key and value together.
	MaxRecord = transport.DefaultMaxRecord
	// MaxMessage is a request or a response that holds the largest record.
	MaxMessage = MaxRecord + 1<<20
	// MaxBatch bounds the records or ranges in a request. Two bytes on the wire can become
	// a hundred in memory.
	MaxBatch = 4096
	// BatchBytes is where a message is full. Larger ones are no faster, and this is well
	// within what a gRPC client takes by default.
	BatchBytes = 1 << 20
	// RecordOverhead is what a record costs in books, beside its own bytes.
	RecordOverhead = 256

	// minWindow is a producer's own, whatever the others hold. maxWindow keeps the
	// acknowledgements of a whole window within one response.
	minWindow = 64 << 10
	maxWindow = 64 << 20
	// maxHeld is how many records a consumer may leave unacknowledged.
	maxHeld = 16384
	// streamWindow is how far gRPC lets a client run ahead of a node that has stopped reading.
	streamWindow = 256 << 10
	maxToken     = 64
)

// A producer's lead is how many of its records may wait for a consumer. It follows how long
// they do wait, so that the queue is short in time at any speed.
const (
	targetWait = 5 * time.Millisecond
	// firstLead lets a program send a good deal before its consumers have started.
	firstLead = 1024
	minLead   = 8
	maxLead   = 16384
)

const (
	// tick is how often timeouts and links are looked at.
	tick = 100 * time.Millisecond
	// helloTicks is how long a node that is connected has to answer a call. It does not
	// until its own config has the caller and the exchange.
	helloTicks = 20
	// downTicks is how long a link may be down before its sessions end. Most breaks mend
	// sooner, and then nothing is repeated.
	downTicks = 3

	firstRequestWait = 10 * time.Second
	// drainWait is how long a draining node waits for consumers to finish what they hold.
	drainWait = 10 * time.Second
	// lastNotesWait is how long a node that stops waits for its last notes to be read.
	lastNotesWait = time.Second
	// A client that is silent for pingAfter is pinged, and has as long again to answer.
	pingAfter = 10 * time.Second
)
