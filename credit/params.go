package credit

import "time"

// An input that is left to find its own latency keeps between these.
const (
	MinLatency = 4 * time.Millisecond
	MaxLatency = 50 * time.Millisecond
)

// At the consumer.
const (
	// horizon is how much busy time a Rate remembers. It is long enough to average over a sleep or
	// a scheduler's time slice, and short enough that a consumer which slows down is granted no
	// more before its queue has drained.
	horizon = 50 * time.Millisecond

	// On a short link an input has at most maxWindow bytes of credit, and the inputs of one
	// exchange on a node about crowdWindow between them. More would leave the cache before it was
	// read, and so be slower.
	maxWindow   = 2 << 20
	crowdWindow = 8 << 20
	minWindow   = 16 << 10
	// busyWindow is how much of its own traffic an input may have, if that is more.
	busyWindow = 6 * time.Millisecond
	// minStanding is the least credit worth granting before it is asked for.
	minStanding = 1 << 10
	// longLink is the round trip from which these sizes no longer cover it.
	longLink = time.Millisecond
	// trust is how many times the bytes that it has read an input may have credit for.
	trust = 16

	// Credit is recalled once it is staleWindows times what the consumer's speed warrants, which is
	// more than a rate wavers by. Up to staleRecords are not worth a round trip.
	staleWindows = 4
	staleRecords = 16
	// A consumer has stalled when it has been away for staleWindows times what its records should take,
	// and minPatience more, which outlasts the scheduler's pauses. Those grow with the crowd.
	minPatience   = 25 * time.Millisecond
	crowdPatience = 100 * time.Microsecond

	reviewPeriod = 100 * time.Millisecond
	// The latency grows when the window has left the consumer dry for one dryPart of a review's
	// period. Otherwise what was added loses one part in latencyDecay, or a quarter each second.
	dryPart      = 25
	latencyDecay = 32
)

// At the producer.
const (
	// backlogBytes is the most that waits for one channel: enough for one system call.
	backlogBytes = 512 << 10
	// trunkBytes is what the outputs of one exchange have waiting for their turn on a link.
	trunkBytes = 512 << 10
	// A backlog always admits minBacklog records, or up to wideBacklog on a wide output, where one
	// channel's rate says little.
	minBacklog  = 16
	wideBacklog = 64
	// Waking a producer costs as much as many records, so it may write frameBacklog for a trunk if
	// those drain well within the longest latency.
	frameBacklog = 256
	// manyRecords stands for no bound on records.
	manyRecords = 1 << 30
)
