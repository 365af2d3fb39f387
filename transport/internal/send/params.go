package send

import (
	"math"
	"time"
)

// Chunks.
const (
	// maxBundle is the size of a bundle where there is memory for it. A larger one saves little, and
	// has left the cache by the time that it is sent.
	maxBundle = 32 << 10
	// A trunk's channels have chunks of their own if there are at most maxOwn of them, and the output
	// has ownBuffers for each, which it has only where outputs are few too. The frames are then full
	// enough as they are, and need no dealing.
	maxOwn     = 16
	ownBuffers = 8
	// maxOwnInAll bounds such chunks over all of an output's trunks.
	maxOwnInAll = 1 << 12
	// maxLanes leaves a [framing.Way] room to name another trunk's chunks. Beyond it the table starts
	// afresh.
	maxLanes = math.MaxUint16 - maxOwn
	// sweepCost spaces sweeps by the frames that they make, which holds a node to some 50,000
	// part-filled frames a second however many outputs it has.
	sweepCost = 20 * time.Microsecond
	// maxQueuedEvents bounds the unsent events in one backlog. A producer that has met the bound waits
	// until they are down to resumeEvents.
	maxQueuedEvents = 64
	resumeEvents    = maxQueuedEvents / 2
	// A barrier that overtakes goes by maxPressedEvents instead. That is more than other events and an
	// overdraft come to, so it waits only behind earlier barriers that the consumer does not take.
	maxPressedEvents = 4 * maxQueuedEvents
	// overdraftBytes is what the results of one record may come to, and be sure not to wait.
	overdraftBytes = 128 << 10
)

// Links.
const (
	// batchBytes is how much busy producers gather for one system call.
	batchBytes = 512 << 10
	// A load-routed consumer's window is cut into loadSlices frames, so that it returns credit for one
	// while it still has the others to work on. Bound records need only boundSlices, since there is no
	// choice to be made between frames.
	loadSlices  = 8
	boundSlices = 3
	// longestWait is how long, beyond a round trip, a frame waits whole for many consumers while some
	// other has nothing to do.
	longestWait = 100 * time.Millisecond
	// maxUntold bounds the trunks, the aborts and the notes that are kept for a peer which is out of reach.
	maxUntold = 1024
	// maxMail bounds the bytes of answers that wait for the holder of the turn.
	maxMail = 128 << 20
	// spareAccounts is how many accounts a peer may leave open beyond one for each channel.
	spareAccounts = 1 << 20
)

// absenceGrace is how long from its opening a load-routed output waits for consumers that have not
// appeared. Ones that are merely slow to start then miss no event, and hear of the end even if the
// producer's process exits.
const absenceGrace = time.Second

// Spilling.
const (
	// maxResident bounds the records that wait in memory however large the pool is.
	maxResident = 32 << 20
	// Patience is how long, beyond a round trip, a producer waits for a consumer that was fast and has
	// gone quiet. Most such pauses are the scheduler's.
	Patience = 10 * time.Millisecond
	// boundless is the slack of a channel that is behind.
	boundless = 1 << 30
)
