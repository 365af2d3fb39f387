package send

import (
	"time"

	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An outcome is what came of a trunk's turn in its line.
type outcome uint8

const (
	went     outcome = iota // its first frame has gone, or been set aside
	forced                  // the same, because that could wait no longer
	blocked                 // it waits for credit, at the head of the line
	yields                  // it waits for credit, and lets the next try in its place
	stepsOut                // it waits for channels that are held, and leaves the line until it is attended to
)

// A standoff is a busy producer's frame that some of its channels cannot take yet.
type standoff struct {
	parts, goes, waits, held int           // channels
	idle                     int           // of those that could go, so many have little left to read
	waited, heldFor          time.Duration // by the line for credit, and by this trunk for holds
	longest                  time.Duration
	// starves reports whether some consumer is waiting for what lies behind the frame.
	starves func() bool
}

// decide says whether the frame waits whole, or is split.
//
// Setting a record aside costs many times more than sending it in a bundle. If that were done whenever
// credit is short, a busy node would get slower, and so shorter of credit. So a frame is split only for
// the sake of a consumer that would otherwise be idle: soon if few hold it up, and after the longest wait
// if many do.
func (s *standoff) decide() outcome {
	const stragglers = 2 // never count as many
	overdue := s.waited >= s.longest
	mostAreIdle := 2*(s.idle+1) >= s.goes+s.waits
	switch {
	case many(s.held, s.parts) && (s.heldFor < s.longest || !s.starves()):
		return stepsOut // holds concern this trunk alone, and consumers may be waiting for the others
	case s.waits == 0:
		return went
	case s.waited >= work.Soon && mostAreIdle && !many(s.waits-stragglers, s.parts), overdue && s.starves():
		return forced
	case overdue:
		return yields
	}
	return blocked
}

func many(some, all int) bool { return 8*some > all }

// hesitate decides on a frame, and sees to it that the trunk is tried again if that is to wait.
func (t *trunk) hesitate(b *batch, sv *survey) outcome {
	now := b.w.Now
	if t.heldAt == 0 && many(sv.votes[isHeld], len(sv.slots)) {
		t.heldAt = now
	}
	s := standoff{
		parts: len(sv.slots), goes: sv.votes[goes], waits: sv.votes[waits], held: sv.votes[isHeld],
		waited: t.port.line.waited(b), heldFor: now - t.heldAt, longest: longestWait + b.sender.link.RTT(), starves: t.keepsAnyIdle,
	}
	for _, slot := range sv.slots {
		if sv.parts[slot].verdict == goes && t.channels[slot].account.idle() {
			s.idle++
		}
	}
	o := s.decide()
	if o == stepsOut {
		t.alarm.Set(b.w, max(t.heldAt+s.longest, now+s.longest/4))
		return o
	}
	for _, slot := range sv.slots {
		if p, a := &sv.parts[slot], t.channels[slot].account; p.verdict == waits {
			a.await(b, t.port.line, uint64(p.bytes))
			a.lagging = a.lagging || o == forced
		}
	}
	return o
}

// keepsAnyIdle reports whether some consumer may be waiting for what is behind the trunk's first frame:
// records that it has credit for, or an event or an end, which need none.
func (t *trunk) keepsAnyIdle() bool {
	markers := t.queue.Events > 0 || t.out.phase != writing || t.queue.Back().Kind == queue.End
	for i := range t.channels {
		if ch := &t.channels[i]; ch.flows() && ch.ending < sealed && (markers || ch.account.idle()) {
			return true
		}
	}
	return false
}
