package shuffledotel

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"
)

// maxOrphans bounds the requests that are remembered for a retry.
const maxOrphans = 4096

var errReplyLost = errors.New("a collector was lost before it had replied")

// A request is a piece that has been given to the transport.
type request struct {
	id      uint64
	lane    *lane
	done    chan struct{} // closed once outcome is set
	outcome error

	position uint64    // among its lane's records, from 1, or 0 until it is written
	holder   string    // the collector that has said that its pipeline has it
	doubted  time.Time // when a collector that may have had it was lost
	// An orphan is known by the bytes that were sent, and by pdata's encoding of the same data.
	prints [2]fingerprint
}

type fingerprint struct {
	size   int
	digest [sha256.Size]byte
}

func fingerprintOf(body []byte) fingerprint { return fingerprint{len(body), sha256.Sum256(body)} }

// A ledger matches replies to requests, and keeps a retry from sending a piece twice.
//
// What the transport has taken cannot be called back. So when an export gives up
// waiting, its request becomes an orphan, which the next export of the same bytes
// adopts in place of sending them. That is usually the retry. If it is a twin, one
// delivery still stands behind each success, since the first export reported none.
//
// mu guards the ledger and the second group of fields of its requests.
type ledger struct {
	mu         sync.Mutex
	lastID     uint64
	unanswered map[uint64]*request
	orphans    []*request // oldest first, answered or not
}

func (l *ledger) begin(to *lane) *request {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	r := &request{id: l.lastID, lane: to, done: make(chan struct{})}
	l.unanswered[r.id] = r
	return r
}

// adopt returns the orphan, if there is one, of the longest body[:size] whose size is
// among ends, which must rise.
func (l *ledger) adopt(body []byte, ends ...int) (_ *request, size int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	var sizes []int
	for _, r := range l.orphans {
		for i := range r.prints {
			if _, found := slices.BinarySearch(ends, r.prints[i].size); found {
				sizes = append(sizes, r.prints[i].size)
			}
		}
	}
	slices.Sort(sizes)
	for _, size := range slices.Backward(slices.Compact(sizes)) {
		want := fingerprintOf(body[:size])
		if i := slices.IndexFunc(l.orphans, func(r *request) bool { return slices.Contains(r.prints[:], want) }); i >= 0 {
			r := l.orphans[i]
			l.orphans = slices.Delete(l.orphans, i, i+1)
			return r, size
		}
	}
	return nil, 0
}

func (l *ledger) written(r *request, position uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.position = position
}

func (l *ledger) orphan(r *request, sent, encoded []byte) {
	prints := [...]fingerprint{fingerprintOf(sent), fingerprintOf(encoded)}
	l.mu.Lock()
	defer l.mu.Unlock()
	if r.prints[0].size == 0 { // otherwise it was adopted, and sent is not what was sent
		r.prints = prints
	}
	if len(l.orphans) == maxOrphans {
		delete(l.unanswered, l.orphans[0].id)
		l.orphans = l.orphans[1:]
	}
	l.orphans = append(l.orphans, r)
}

// answer passes over a second reply, which a rerouted request may get.
func (l *ledger) answer(id uint64, outcome error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.unanswered[id]; r != nil {
		r.lane.replies.Add(1)
		l.settle(r, outcome)
	}
}

// withdraw fails a request that the transport did not take.
func (l *ledger) withdraw(r *request, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.unanswered[r.id] != nil {
		l.settle(r, cause)
	}
}

// locate notes that a request is safe in a collector's pipeline.
func (l *ledger) locate(id uint64, collector string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if r := l.unanswered[id]; r != nil {
		r.holder, r.doubted = collector, time.Time{}
	}
}

func (l *ledger) settle(r *request, outcome error) {
	delete(l.unanswered, r.id)
	r.outcome = outcome
	close(r.done)
}

// fail answers all that was written to a lane whose output is gone.
func (l *ledger) fail(to *lane, cause error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.unanswered {
		if r.lane == to && r.position > 0 {
			l.settle(r, cause)
		}
	}
}

// doubt notes that a collector was lost. The transport reroutes the requests that it had
// not confirmed, but it may have confirmed one and not lived to send the reply.
func (l *ledger) doubt(collector string, now time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.unanswered {
		if at := cmp.Or(r.holder, r.lane.owner); r.doubted.IsZero() && (at == "" || at == collector) {
			r.holder, r.doubted = "", now
		}
	}
}

// writeOff fails a lane's requests that were doubted before the given time, and whose
// turn to be confirmed has passed. The others are still queued, and need no copy.
func (l *ledger) writeOff(to *lane, before time.Time, confirmed uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, r := range l.unanswered {
		if r.lane == to && !r.doubted.IsZero() && r.doubted.Before(before) && r.position > 0 && r.position <= confirmed {
			l.settle(r, errReplyLost)
		}
	}
}

// awaited returns the lanes that owe a reply.
func (l *ledger) awaited() map[*lane]bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	lanes := map[*lane]bool{}
	for _, r := range l.unanswered {
		lanes[r.lane] = true
	}
	return lanes
}

func (l *ledger) waiting() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unanswered)
}
