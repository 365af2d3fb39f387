package shuffledotel

import (
	"crypto/sha256"
	"errors"
	"slices"
	"sync"
	"time"
)

// maxOrphans bounds the requests that are remembered for a retry.
const maxOrphans = 4096

var errReplyLost = errors.New("a collector was lost before it had replied")

// A request is a batch that has been given to the transport.
type request struct {
	id      uint64
	lane    *lane
	size    int
	outcome chan error // holds the one outcome until somebody takes it

	position uint64            // among its lane's records, from 1, or 0 until it is written
	doubted  time.Time         // when a collector that may have had it was lost
	digest   [sha256.Size]byte // of an orphan's batch
}

// A ledger matches replies to requests, and keeps a retry from sending a batch twice.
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

// begin returns the request for a batch, and whether it has been sent before.
func (l *ledger) begin(to *lane, body []byte) (r *request, adopted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if slices.ContainsFunc(l.orphans, func(r *request) bool { return r.lane == to && r.size == len(body) }) {
		digest := sha256.Sum256(body)
		if i := slices.IndexFunc(l.orphans, func(r *request) bool { return r.lane == to && r.digest == digest }); i >= 0 {
			r = l.orphans[i]
			l.orphans = slices.Delete(l.orphans, i, i+1)
			return r, true
		}
	}
	l.lastID++
	r = &request{id: l.lastID, lane: to, size: len(body), outcome: make(chan error, 1)}
	l.unanswered[r.id] = r
	return r, false
}

func (l *ledger) written(r *request, position uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	r.position = position
}

func (l *ledger) orphan(r *request, body []byte) {
	digest := sha256.Sum256(body)
	l.mu.Lock()
	defer l.mu.Unlock()
	r.digest = digest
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
		l.settle(r, outcome)
	}
}

func (l *ledger) settle(r *request, outcome error) {
	delete(l.unanswered, r.id)
	r.outcome <- outcome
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
		if r.doubted.IsZero() && (r.lane.owner == "" || r.lane.owner == collector) {
			r.doubted = now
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

func (l *ledger) waiting() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return len(l.unanswered)
}
