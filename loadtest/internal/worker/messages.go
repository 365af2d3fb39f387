package worker

import (
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// The kinds of message, in the order of a run. D is the driver, W the worker.
const (
	KindClock     = "clock"     // D asks any number of times; W answers in nanoseconds since 1970
	KindAssign    = "assign"    // D: an Assignment
	KindListening = "listening" // W: its address, or ""
	KindPeers     = "peers"     // D: by name, the address of each node that W sends to
	KindReady     = "ready"     // W
	KindStart     = "start"     // D: when, on W's clock
	KindJournal   = "journal"   // W, under rerouting: the Spans that it is about to confirm
	KindTaken     = "taken"     // W, as it is killed: the Spans that it has taken and will never confirm
	KindReport    = "report"    // W: a Report
)

// An Assignment tells a worker which node of which workload it is.
type Assignment struct {
	Node     string
	Workload scenario.Workload
	// CA, Cert and Key are PEM, and set if the workload uses TLS.
	CA, Cert, Key          []byte
	CPUProfile, MemProfile bool
}

// A Report is what one node saw.
type Report struct {
	Producers []Produced
	Consumers []Consumed

	Written   measure.Timeline // by its producers
	Capacity  measure.Timeline // what its paced consumers could have taken
	Latencies *measure.Latencies
	Keys      *KeyMoves // if the workload rescales
	Queries   *Queries  // if it has any
	Overtaken []uint64  // the records that its stages and consumers were listed, for each checkpoint

	// Opening is when the node began to open the side that comes first.
	Opening time.Duration
	// Other is about the workload's second exchange, and ends here.
	Other *Report

	Usage     measure.Usage // over the measured time
	Over      time.Duration // the length of that time
	PeakRSS   int64
	RSSGrowth int64 // of the peak, in the second half of the measured time
	Traffic   Traffic

	CPUProfile, MemProfile []byte
}

// Produced is what one producer wrote.
type Produced struct {
	Subtask int
	Records uint64
	// Switches and Barriers have the number of records written before each rescale
	// and each checkpoint.
	Switches, Barriers []uint64
	Stored             time.Duration // when all of it was durable, if it is kept
}

// Consumed is what one consumer read.
type Consumed struct {
	Subtask  int
	Timeline measure.Timeline
	Tally    measure.Tally
	// Behind counts the records that came after a later one of their channel, or
	// twice running. Damaged counts those that were not as sent, or on no channel.
	Behind, Damaged uint64
	Pauses          int // how often it paused some of its producers

	Open     time.Duration // under open-first, when it had heard from every producer
	Done     time.Duration // when it had dealt with its last record
	Pause    time.Duration // its longest measured wait between records
	Stranded time.Duration // under rerouting, the longest latency outside a frame in which it froze
	Arrivals []Arrival     // if links break
	Barriers []Barrier
	// Committed records made up so many Batches, one for each key in a commit.
	Committed, Batches uint64
}

// A Barrier says when a consumer aligned one, and how many records came before it.
type Barrier struct {
	At     time.Duration
	Before uint64
}

// An Arrival says when a record with a given stamp arrived.
type Arrival struct{ Stamp, At time.Duration }

// KeyMoves is what the consumers saw of keys changing hands.
type KeyMoves struct {
	Seen, Moved int
	Groups      int    // that the moved keys are in
	Reordered   uint64 // records behind a later one of their producer and key
}

// Queries is what a node saw of a workload's queries.
type Queries struct {
	// Cancels has, for each query that was cancelled, how long the node's last end took to see that.
	Cancels []time.Duration
	// Heap is the live heap outside the pool after each half of a set number of queries.
	Heap []int64
}

// Traffic is what a node's transport says that it sent. Baselines leave it zero.
type Traffic struct {
	Local, Remote uint64 // bytes of records
	Frames        uint64 // that carried Remote
	// Unsent is the most that waited on one connection, and UnsentLimit the
	// high watermark plus one batch.
	Unsent, UnsentLimit int64
	Rerouted            uint64 // records unconfirmed when their consumer died
	Spilled             uint64 // bytes of records written to disk
	Descriptors         int64  // the most that were open, with storage
}
