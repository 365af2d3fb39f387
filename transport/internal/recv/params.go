package recv

import "time"

// MinBuffers is what every input is guaranteed: a buffer to read from while another backs credit.
const MinBuffers = 2

// Dealing.
const (
	// steps is the part of a window that is worth waking a consumer for, or a system call to return.
	steps = 4
	// A consumer among many has left the cache by the time that it is woken. So a step has at least this
	// much, as long as that leaves half of the window to be on its way meanwhile.
	leastStepBytes   = 16 << 10
	leastStepRecords = 160
	// Waking a consumer costs as much as some tens of records. So a busy producer's records wait for
	// more, by inputPatience for each input that shares the link, and up to mostPatience.
	inputPatience = 32 * time.Microsecond
	mostPatience  = 16 * time.Millisecond
	// fewInputs is how many inputs are woken at once when a local producer has no more. Where more
	// have a little each, the bundles' own flags decide.
	fewInputs = 16
	// listBuffers bounds a list, in buffers, so that a copy of it fits [framing.MaxPages].
	listBuffers = 32
	// shortList is the length under which a list joins the one before it, so that a trickle for a
	// stopped consumer takes no more memory than a stream does.
	shortList = 16
	// maxPacked bounds the frames that wait to be unpacked. Beyond it the reader does the work,
	// which is the only way to hold up a socket that cannot be paused.
	maxPacked = 8 << 20
	// maxClosed is how many closed slots of a peer's trunks do not count as its channels.
	maxClosed = 1 << 20
)

// Reporting.
const (
	// owedBytes is how much awaited credit is worth a system call, whoever else has more to add.
	owedBytes = 512 << 10
	// markCost spaces the marks of a busy exchange, for each of its channels on the node, up to
	// longestMarkPeriod.
	markCost          = 40 * time.Microsecond
	longestMarkPeriod = 30 * time.Second
	// maxRuns bounds what an input remembers of the order of unconfirmed records.
	maxRuns = 1 << 14
)

// Memory.
const (
	// An input asks for more memory whenever what it has read has doubled, up to rampBytes. From
	// then on its chores are soon enough.
	rampBytes = 1 << 24
	// channelBlock is how many channels are allocated together: 4 KiB, less the allocator's header.
	channelBlock = 63
	// So many markers in the queue mean that each channel is sending one, as at a barrier or the end.
	// Room is then made for all at once, since growing by steps would leave as much again as garbage.
	manyMarkers = 16
	// heldWindows is how many windows a channel may have aside. An honest producer has sent no more
	// than the credit that it had when it was held, which costs up to 16 times as much aside.
	heldWindows = 32
)
