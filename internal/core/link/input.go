package link

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/fifo"
	"github.com/shuffled/shuffled/internal/core/wire"
)

// MinInputBuffers is what every input is guaranteed: a buffer to read from while
// another backs credit.
const MinInputBuffers = 2

// InputConfig describes an input. The caller has checked names and indexes.
type InputConfig struct {
	Exchange      string
	Subtask       int
	Producers     int // zero if Elastic
	FirstProducer int
	Elastic       bool
	Events        bool
	DeferConfirm  bool
	Ready         chan<- struct{}
}

type presence uint8

const (
	missing presence = iota
	present
)

// An Input is a consumer's end of an exchange. Its methods belong to the
// consumer's goroutine unless they say otherwise.
type Input struct {
	node  *Node
	cfg   InputConfig
	share *buffer.Share

	channels  []*inChan // until they have finished and been confirmed
	producers []presence
	missing   int // producers yet to open
	open      int // channels not finished
	declarer  *inChan
	paused    map[Endpoint]bool

	ready       fifo.Queue[*inChan]
	current     current   // the consumer's own, but for when it holds the lock
	large       []*inChan // assemble a record, or wait to
	heldOutside int       // held frames that are not in the pool
	starving    bool      // the consumer has found nothing to read
	woken       bool
	frames      uint64 // taken

	lender
	aligner
	confirmer

	openedAt, idleSince time.Duration
	idle                time.Duration
	leaving, done       bool
	err                 *Failure
}

// OpenInput opens an input, and accepts the channels that were waiting for it.
func (n *Node) OpenInput(cfg InputConfig) (*Input, error) {
	n.lock()
	defer n.unlock()
	k := key{cfg.Exchange, cfg.Subtask}
	if n.closing {
		return nil, errNodeClosed
	}
	if n.inputFor[k] != nil {
		return nil, errorf(ErrInvalid, "this input is already open")
	}
	share, err := n.cfg.Pool.Open(MinInputBuffers)
	if err != nil {
		return nil, err
	}
	in := &Input{
		node: n, cfg: cfg, share: share, openedAt: n.now,
		producers: make([]presence, cfg.Producers), missing: cfg.Producers,
	}
	in.eventTime = math.MinInt64
	n.inputFor[k] = in
	n.inputs = append(n.inputs, in)
	n.unpark(k, func(ch *inChan) bool { return in.err == nil && in.attach(ch) })
	n.choresBy(n.now + chorePeriod)
	return in, nil
}

// attach accepts or refuses a channel. It reports false for one that is meant
// for the next input of this name.
func (in *Input) attach(ch *inChan) bool {
	cfg := &in.cfg
	i := ch.from.Subtask - cfg.FirstProducer
	switch {
	case cfg.Elastic && len(in.channels) >= in.node.cfg.MaxChannels:
		ch.refuse(errorf(ErrLimit, "an input takes at most %d channels", in.node.cfg.MaxChannels))
		return true
	case cfg.Elastic:
	case i < 0 || i >= cfg.Producers:
		ch.refuse(errorf(ErrMismatch, "producer %d is out of range: consumer %d expects producers %d to %d",
			ch.from.Subtask, cfg.Subtask, cfg.FirstProducer, cfg.FirstProducer+cfg.Producers-1))
		return true
	case in.producers[i] == missing:
		in.producers[i] = present
		in.missing--
	default:
		for _, other := range in.channels {
			// From the same node it is a later channel, which has overtaken the
			// end of the earlier one.
			if other.from.Subtask == ch.from.Subtask && other.from != ch.from && !other.ended {
				ch.refuse(errorf(ErrMismatch, "producer %d is open twice: on node %q and on node %q", ch.from.Subtask, other.from.Node, ch.from.Node))
				return true
			}
		}
		return false
	}
	ch.in, ch.paused = in, in.paused[ch.from]
	in.channels = append(in.channels, ch)
	in.open++
	if in.compare(ch); in.err == nil {
		ch.resize()
		ch.refill()
		ch.list()
	}
	return true
}

// compare fails the input if its producers do not all route alike.
func (in *Input) compare(ch *inChan) {
	switch first := in.declarer; {
	case ch.declared == "":
	case first == nil || first.finished && in.cfg.Elastic:
		in.declarer = ch
	case first.declared != ch.declared:
		err := errorf(ErrMismatch, "producer %s routes by %s, and producer %s by %s", first.from, first.declared, ch.from, ch.declared)
		ch.refuse(err)
		ch.breakOff(err)
	}
}

// Pause stops a producer's records and its credit. If the current delivery is
// that producer's, its unread records go back to the queue, and Pause reports
// true.
func (in *Input) Pause(from Endpoint, unread []byte, records int) bool {
	in.node.lock()
	defer in.node.unlock()
	if in.paused == nil {
		in.paused = map[Endpoint]bool{}
	}
	in.paused[from] = true
	for _, ch := range in.channels {
		if ch.from == from && (!ch.detached || ch.queue.Len() == 0 || ch.queue.Front().lost == nil) {
			ch.paused = true
			ch.recall()
		}
	}
	in.retryLarge()
	cur := in.current.ch
	if records == 0 || cur == nil || cur.from != from || !cur.paused || in.err != nil {
		return false
	}
	in.unread(unread, records)
	return true
}

// Resume undoes Pause. Any goroutine may call it.
func (in *Input) Resume(from Endpoint) {
	in.node.lock()
	defer in.node.unlock()
	delete(in.paused, from)
	for _, ch := range in.channels {
		if ch.from == from && ch.paused {
			ch.paused = false
			ch.list()
			ch.refill()
		}
	}
}

// Leave asks the load-routed producers to end their channels, and takes no new
// ones. Any goroutine may call it.
func (in *Input) Leave() {
	in.node.lock()
	defer in.node.unlock()
	if in.leaving || in.done || in.err != nil {
		return
	}
	in.leaving, in.missing, in.timeMoved = true, 0, true
	in.unregister()
	for _, ch := range in.channels {
		if !ch.detached && !ch.ended {
			ch.tell()
			ch.peer.send(wire.Frame{Kind: wire.KindLeave, Channel: ch.id})
		}
	}
	in.wake()
}

// Abort fails the input. Any goroutine may call it.
func (in *Input) Abort(err error) {
	in.node.lock()
	defer in.node.unlock()
	in.fail(err, "")
}

// Close aborts the input unless it has ended with everything confirmed, and
// releases the current delivery.
func (in *Input) Close() {
	in.node.lock()
	defer in.node.unlock()
	in.fail(errorf(ErrClosed, "the input was closed before it had confirmed the end of its stream"), "")
	in.current.discard()
}

// fail stops the input and tells its producers. The current delivery stays,
// since the consumer may be reading it.
func (in *Input) fail(err error, peer string) {
	if in.err != nil || in.done && len(in.channels) == 0 {
		return
	}
	in.err = &Failure{Peer: peer, Err: err}
	for _, ch := range in.channels {
		ch.refuse(err)
		ch.drop()
	}
	in.free()
	in.node.inputs = remove(in.node.inputs, in)
	in.node.signal(in.cfg.Ready)
}

// end is reached when the consumer has taken everything.
func (in *Input) end() {
	in.done = true
	in.free()
	if len(in.channels) == 0 {
		in.node.inputs = remove(in.node.inputs, in)
	}
}

func (in *Input) free() {
	in.unregister()
	in.setWoken(false)
	in.idleSince = 0
	in.stopPacking()
	in.share.Close()
	in.reserved = 0
}

func (in *Input) unregister() {
	if k := (key{in.cfg.Exchange, in.cfg.Subtask}); in.node.inputFor[k] == in {
		delete(in.node.inputFor, k)
	}
}

func (in *Input) wake() {
	if in.idleSince != 0 {
		in.idle += in.node.now - in.idleSince
		in.idleSince, in.starving = 0, false
		in.setWoken(true)
		in.node.signal(in.cfg.Ready)
	}
}

func (in *Input) setWoken(woken bool) {
	if woken && !in.woken {
		in.node.woken++
	} else if !woken && in.woken {
		in.node.woken--
	}
	in.woken = woken
}

func (in *Input) chores() {
	n := in.node
	switch {
	case in.err != nil || in.done:
	case in.missing > 0 && n.overdue(in.openedAt, n.cfg.OpenTimeout):
		in.fail(errorf(ErrTimeout, "waited %v for producer %s of exchange %q%s",
			n.cfg.OpenTimeout, in.absentees(), in.cfg.Exchange, n.strays()), "")
	default:
		in.review()
		in.retryLarge()
		in.serve()
	}
}

func (in *Input) absentees() string {
	const most = 8
	var names []string
	for i, p := range in.producers {
		if p == missing && len(names) < most {
			names = append(names, fmt.Sprint(in.cfg.FirstProducer+i))
		}
	}
	if in.missing > most {
		names = append(names, fmt.Sprintf("and %d more", in.missing-most))
	}
	return strings.Join(names, ", ")
}

// strays names exchanges that have producers and no input here, since one of
// them is likely the name that was meant.
func (n *Node) strays() string {
	var names []string
	for k := range n.parked {
		names = append(names, k.exchange)
	}
	if len(names) == 0 {
		return ""
	}
	slices.Sort(names)
	names = slices.Compact(names)
	return fmt.Sprintf("; producers are waiting for %q", names[:min(len(names), 4)])
}
