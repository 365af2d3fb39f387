package outbound

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/dispatch"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// longestWait is how long, beyond a round trip, a frame waits whole for many consumers
// while some other has nothing to do.
const longestWait = 100 * time.Millisecond

// hesitate decides whether a busy producer's frame waits whole for the channels that cannot
// take their parts, or is split.
//
// Setting a record aside costs many times more than sending it in a bundle. If that were done
// whenever credit is short, a busy node would get slower, and so shorter of credit. So a frame
// is split only for the sake of a consumer that would otherwise be idle: soon if few hold it
// up, and after longestWait if many do.
func (t *trunk) hesitate(b *dispatch.Batch, sc *scratch, votes *[dropped + 1]int) (r dispatch.Pulled) {
	now, longest := b.W.Now, longestWait+b.RTT()
	// Holds concern this trunk alone, so it steps out of the line for those that the
	// consumers are waiting for.
	if 8*votes[isHeld] > len(sc.in) {
		if t.heldAt == 0 {
			t.heldAt = now
		}
		if r.Held = now < t.heldAt+longest || !t.keepsAnyIdle(); r.Held {
			t.alarm.Set(b.W, max(t.heldAt+longest, now+longest/4))
			return r
		}
	}
	if votes[waits] == 0 {
		return r
	}
	idle := 0
	for _, slot := range sc.in {
		if p := &sc.parts[slot]; p.verdict == waits {
			b.Await(p.account, t.port, uint64(p.bytes))
		} else if p.verdict == goes && p.account.Idle() {
			idle++
		}
	}
	waited := b.Waited(t.port)
	r.Forced = waited >= work.Soon && 2*idle+2 >= votes[goes]+votes[waits] && 8*votes[waits] <= len(sc.in)+16 || waited >= longest && t.keepsAnyIdle()
	if r.Blocked, r.Yields = !r.Forced, waited >= longest; r.Forced {
		for _, slot := range sc.in {
			if p := &sc.parts[slot]; p.verdict == waits {
				p.account.Lagging = true
			}
		}
	}
	return r
}

// stillOpening reports whether a wide trunk's consumers are in the middle of opening. Its
// queue then waits for the rest, since each would otherwise need a queue of its own.
func (t *trunk) stillOpening(w *work.List) bool {
	until := t.acceptedAt + 2*longestWait
	if t.live-t.open <= maxOwn || w.Now >= until || t.out.policy != nil {
		return false
	}
	t.alarm.Set(w, until)
	return true
}

// keepsAnyIdle reports whether some consumer may be waiting for what is behind the trunk's
// first frame: records that it has credit for, or an event or an end, which need none.
func (t *trunk) keepsAnyIdle() bool {
	markers := t.queue.events > 0 || t.out.finishing || t.queue.Back().kind == anEnd
	for i := range t.channels {
		if ch := &t.channels[i]; ch.maySend() && !ch.is(sealed) && ch.queued() == 0 && (markers || ch.account.Idle()) {
			return true
		}
	}
	return false
}
