package link

import (
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/internal/core/wire"
)

const (
	// windowBytes is an input's credit on a short link at the default latency.
	// More would not fit the cache, and would be no faster.
	windowBytes = 1 << 20
	// byteStep is the part of the window that is worth a system call to return.
	byteStep = 4
	// minStanding is the least credit worth granting before it is asked for.
	minStanding = 1 << 10
	// longLink is the round trip from which windowBytes no longer covers it.
	longLink = time.Millisecond
)

// lender is the part of an Input that turns its memory and its speed into
// credit.
type lender struct {
	// Frames are packed one after another into buffers. A frame that does not
	// fit opens the next, so any two in a row hold more than one would, and 2k-1
	// buffers back k buffers' worth of credit in frames of any size.
	packing  *block
	packed   int
	reserved int
	backed   uint64 // the sum over the channels

	waiting     fifo.Queue[*inChan] // have asked for more than there is memory for
	rescued     *inChan
	stuckAt     time.Duration // when to act if it is still starved; zero unless in node.starved
	stuckFrames uint64        // Input.frames when that time was set

	recordRate, byteRate credit.Rate
	drained              uint64
	hungry               int

	reviewAt      time.Duration
	reviewedLimit int
	stirred       bool // something has happened since the last review
}

// grantor is the part of an inChan that decides its credit.
type grantor struct {
	ledger     credit.Ledger
	backed     uint64 // how much of the unused credit has memory reserved
	released   credit.Amount
	window     credit.Amount
	need, want uint64 // positions that the producer has asked for
	hungry     bool   // shares in the floating credit
	bulk       bool   // its bytes run out before its records do
	asked      bool   // since the last review
	reviewed   credit.Amount
	recalling  bool
	waiting    bool // is in in.waiting

	told      wire.Credit
	creditDue bool // is in peer.credits
}

// windows returns the exclusive and floating credit for a channel on a link with
// the given round trip.
func (in *Input) windows(rtt time.Duration) (exclusive, floating credit.Amount) {
	n := in.node
	channels := in.open + in.missing
	bytes, most := uint64(max(n.scaled(windowBytes), 2*n.bufferSize)), in.capacity()
	if n.cfg.Encrypted {
		bytes *= 2 // data spends longer between the two ends, being worked on
	}
	if rtt >= longLink {
		bytes += in.byteRate.In(2 * rtt)
	}
	if channels > 1 {
		most -= uint64(n.bufferSize) // so that one that has none can always get a frame in
	}
	exclusive.Bytes, floating.Bytes = credit.Split(min(bytes, most), channels, in.hungry, minStanding)
	if floating.Bytes < uint64(n.bufferSize) {
		floating.Bytes = 0 // it would fall short of a frame, and be kept from those that ask
	}

	// A rate is trusted only as far as there is evidence for it. The first
	// records may have been quick by chance, or only gone into a pipe.
	d := min(in.drained, 1<<40)
	records := min(in.recordRate.In(n.cfg.Latency+rtt), 1+min(d, 32)*d/4)
	exclusive.Records, floating.Records = credit.Split(records, channels, in.hungry, 0)
	return exclusive, floating
}

func (ch *inChan) resize() {
	in := ch.in
	w, floating := in.windows(ch.peer.rtt)
	if ch.hungry {
		w.Bytes += floating.Bytes
		w.Records += floating.Records
	}
	// A limit never falls, so one far beyond what the bytes allow would go on
	// admitting records long after the consumer had slowed down.
	ch.bulk = false
	if bytes := in.byteRate.In(time.Minute); bytes > 0 {
		perByte := float64(in.recordRate.In(time.Minute)) / float64(bytes)
		if most := uint64(2 * perByte * float64(max(w.Bytes, uint64(in.node.bufferSize)))); most < w.Records {
			w.Records, ch.bulk = most, true
		}
	}
	w.Records = max(w.Records, 1)
	ch.window = w
}

// stopped reports whether the channel is to get no credit for now.
func (ch *inChan) stopped() bool {
	return ch.paused || ch.overBudget || ch.barriers > 0 || ch.recalling || ch.ended || ch.detached
}

// demands reports whether the producer is out of credit and its queue here is
// running low.
func (ch *inChan) demands() bool {
	return !ch.stopped() && ch.need > ch.ledger.Limit().Bytes && ch.ledger.Spent().Bytes-ch.released.Bytes <= ch.window.Bytes/2
}

// refill brings the channel's credit up to its window.
func (ch *inChan) refill() {
	in := ch.in
	if in.err != nil {
		return
	}
	if !ch.stopped() {
		ch.resize()
		ch.ledger.Grant(ch.ledger.Epoch(), credit.Amount{Records: ch.released.Records + ch.window.Records})
		if !ch.demands() {
			if in.waiting.Len() == 0 {
				ch.back(ch.released.Bytes+ch.window.Bytes, 0)
			}
		} else if !ch.waiting {
			ch.waiting = true
			in.waiting.Push(ch)
		}
	}
	in.serve()
	ch.report()
}

// serve meets the waiting channels' demands in turn, as far as memory goes.
func (in *Input) serve() {
	for in.waiting.Len() > 0 && in.err == nil {
		ch := *in.waiting.Front()
		if ch.demands() {
			extra := min(ch.want, ch.ledger.Spent().Bytes+min(in.capacity()/16, uint64(in.node.bufferSize)))
			if !ch.back(max(ch.released.Bytes+ch.window.Bytes, ch.need, extra), ch.need) {
				in.noteStuck()
				return
			}
			ch.report()
		}
		ch.waiting = false
		in.waiting.Pop()
	}
}

// back raises the channel's limit toward target, with memory behind it. It
// leaves it alone, and reports false, unless it can reach least.
func (ch *inChan) back(target, least uint64) bool {
	in := ch.in
	covered := ch.ledger.Spent().Bytes + ch.backed
	if target <= covered {
		return true
	}
	more := in.reserve(target - covered)
	if covered+more < least {
		return false
	}
	ch.backed += more
	in.backed += more
	ch.ledger.Grant(ch.ledger.Epoch(), credit.Amount{Bytes: covered + more})
	return true
}

func (ch *inChan) handleBacklog(m wire.Backlog) error {
	if m.Need > uint64(ch.peer.node.bufferSize) {
		return errorf(ErrProtocol, "it needs %d bytes for one frame on channel %d", m.Need, ch.id)
	}
	spent := ch.ledger.Spent().Bytes
	ch.need, ch.want = spent+m.Need, spent+min(m.Want, wire.MaxBuffer)
	ch.asked, ch.in.stirred = true, true
	ch.setHungry(true)
	ch.refill()
	return nil
}

func (ch *inChan) setHungry(hungry bool) {
	if hungry && !ch.hungry {
		ch.in.hungry++
	} else if !hungry && ch.hungry {
		ch.in.hungry--
	}
	ch.hungry = hungry
}

// endEpoch takes back the credit that the producer has given up.
func (ch *inChan) endEpoch() {
	ch.ledger.EndEpoch()
	ch.unback(ch.backed)
	ch.need, ch.recalling = 0, false
	ch.in.reserve(0)
}

// recall asks for the channel's unused credit, and reports whether there is any.
func (ch *inChan) recall() bool {
	if ch.recalling || ch.detached || ch.ledger.Available().Bytes == 0 {
		return false
	}
	ch.recalling = true
	ch.tell()
	ch.peer.send(wire.Recall(ch.id, ch.ledger.Epoch()))
	return true
}

func (ch *inChan) marks() wire.Credit {
	limit := ch.ledger.Limit()
	return wire.Credit{
		Epoch: ch.ledger.Epoch(), ByteLimit: limit.Bytes, RecordLimit: limit.Records,
		ByteWindow: ch.window.Bytes, RecordWindow: ch.window.Records,
		Released: ch.released.Records, Confirmed: ch.confirmed, Events: ch.eventsReleased,
	}
}

// report sends the marks if they have moved: at once if the producer may be
// waiting for them, and otherwise with whatever goes next.
func (ch *inChan) report() {
	m, told := ch.marks(), &ch.told
	if ch.detached || m == *told || ch.canWait(&m) {
		return
	}
	ch.sendMarks(&m)
}

// canWait reports whether the marks may wait for the next grant or review. On a
// wide input that grants frame by frame, they would otherwise take a third frame
// for every two, and a producer that waits for them asks for credit.
func (ch *inChan) canWait(m *wire.Credit) bool {
	in, told := ch.in, &ch.told
	return in.open >= in.node.cfg.WideInput && !in.cfg.DeferConfirm && m.ByteWindow+told.ByteWindow == 0 && told.RecordWindow != 0 &&
		m.ByteLimit == told.ByteLimit && m.Events == told.Events && ch.need <= ch.ledger.Spent().Bytes
}

func (ch *inChan) sendMarks(m *wire.Credit) {
	told := &ch.told
	p := ch.peer
	if !ch.creditDue {
		ch.creditDue = true
		p.credits = append(p.credits, ch)
	}
	recordStep := uint64(Slices)
	if ch.bulk {
		recordStep = 2 * byteStep
	}
	switch {
	case m.Epoch != told.Epoch && !ch.stopped(), told.RecordWindow == 0,
		m.RecordLimit > told.RecordLimit+m.RecordWindow/recordStep,
		m.ByteLimit > told.ByteLimit+m.ByteWindow/byteStep,
		m.Events-told.Events >= wire.EventWindow/2,
		ch.need > told.ByteLimit && ch.need <= m.ByteLimit && ch.ledger.Spent().Bytes-ch.released.Bytes <= m.ByteWindow/2:
		ch.flushCredit()
	default:
		p.flushSoon()
	}
}

// flushCredit sends credit that is awaited. A small grant first lets the inputs
// that have been woken add theirs, since each would cost a system call.
func (ch *inChan) flushCredit() {
	p, n := ch.peer, ch.peer.node
	if p.local || n.woken+ch.in.ready.Len() < 2 || ch.window.Bytes > uint64(n.bufferSize) {
		p.flushNow()
		return
	}
	p.owesCredit = true
	p.flushSoon()
}

func (ch *inChan) tell() {
	if ch.creditDue && !ch.detached {
		ch.told = ch.marks()
		f := ch.told.Frame(ch.id)
		ch.peer.enqueue(&f, nil)
	}
	ch.creditDue = false
}
