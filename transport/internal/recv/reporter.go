package recv

import (
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// An urgency is how soon something is passed on.
type urgency uint8

const (
	none  urgency = iota
	later         // with whatever goes next, or after a while
	soon          // once the inputs that have been woken have added theirs
	now
)

// A reporter sends what a link's inputs have to say to their producers. It asks them at the moment
// of sending, so that changes coalesce, and those of many inputs share a frame and a system call.
type reporter struct {
	receiver *Receiver
	job      work.Job
	alarm    work.Alarm
	owes     atomic.Bool // mail.owed is not zero
	waits    atomic.Bool // for the link to be less congested

	mu   sync.Mutex
	mail mail

	// The job's.
	taken         mail
	deferred      []*account
	entries       []stream.Entry
	marks, grants []byte
	vital         bool        // some of the marks
	reason        *wire.Abort // the last that was sent
	done          []slotID    // channels that have had their last word
}

// mail is what is left for the next round.
type mail struct {
	accounts []*account
	refusals []refusal
	owed     uint64    // bytes of credit in the reports that are awaited
	closed   work.Task // follows the last words
}

// A refusal is of channels that no input has.
type refusal struct {
	slotID
	why *wire.Abort
}

type slotID struct {
	trunk uint32
	slot  uint16
}

func (p *reporter) init(r *Receiver) {
	p.receiver, p.job.Round, p.alarm.Task = r, p.round, work.Func(p.job.Ask)
}

// post has an account asked for its report. It is new to the mail unless it has posted before.
func (p *reporter) post(w *work.List, a *account, u urgency, isNew bool) {
	p.mu.Lock()
	m := &p.mail
	if isNew {
		m.accounts = append(m.accounts, a)
	}
	if u == soon {
		if m.owed == 0 {
			p.owes.Store(true)
		}
		m.owed += max(a.Window.Bytes/steps, 1)
	}
	due := u == now || m.owed >= owedBytes
	p.mu.Unlock()
	if due {
		p.job.Ask(w)
	} else {
		p.alarm.Set(w, w.Now+work.Soon)
	}
}

// pay sends the awaited reports that were waiting for company.
func (p *reporter) pay(w *work.List) {
	if p.owes.Load() {
		p.job.Ask(w)
	}
}

func (p *reporter) resume(w *work.List) {
	if p.waits.Load() {
		p.job.Ask(w)
	}
}

func (p *reporter) refuse(w *work.List, id slotID, why *wire.Abort) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mail.refusals = append(p.mail.refusals, refusal{id, why})
	p.job.Ask(w)
}

func (p *reporter) close(w *work.List, then work.Task) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mail.closed = then
	p.job.Ask(w)
}

// round sends the marks of all inputs, and then their credit. So a channel hears of its account, or
// that it is held, before any credit that was granted after.
func (p *reporter) round(w *work.List) bool {
	p.mu.Lock()
	p.mail, p.taken = p.taken, p.mail
	m := &p.taken
	if m.owed > 0 {
		p.owes.Store(false)
	}
	p.mu.Unlock()

	link := p.receiver.link
	for _, f := range m.refusals {
		p.mark(&wire.Mark{Trunk: f.trunk, Slot: f.slot, Flags: wire.MarkRefused}, f.why)
	}
	p.deferred = append(p.deferred, m.accounts...)
	if !p.waits.Load() || m.closed != nil || !link.Ask().Congested {
		for _, a := range p.deferred {
			a.report(p)
		}
		clear(p.deferred)
		p.deferred = p.deferred[:0]
	}
	p.flush()
	again := p.send(w, len(m.refusals) > 0)
	if len(p.done) > 0 {
		p.receiver.closeDone(w, p.done)
		p.done = p.done[:0]
	}
	if m.closed != nil {
		w.Do(m.closed)
	}
	clear(m.accounts)
	*m = mail{accounts: m.accounts[:0]}
	return again
}

// send reports whether accounts were passed over for a congestion that has ended.
func (p *reporter) send(w *work.List, provoked bool) bool {
	congested := false
	if len(p.entries)+len(p.deferred) > 0 {
		congested = p.receiver.link.Send(w, p.entries, 0, stream.Patience{Provoked: provoked}).Congested
		clear(p.entries)
		p.entries = p.entries[:0]
	}
	if congested != p.waits.Load() {
		p.waits.Store(congested)
	}
	return !congested && len(p.deferred) > 0
}

// mark adds a mark to the round. why goes with a refusal.
func (p *reporter) mark(m *wire.Mark, why *wire.Abort) {
	if why != nil && why != p.reason {
		p.flushMarks()
		p.reason = why
		p.entries = append(p.entries, stream.Entry{Frame: why.Frame(wire.KindRefuse)})
	}
	p.marks = m.Append(p.marks)
	// A refused channel goes on spending its account until its producer answers with Cancel.
	if m.Flags&wire.MarkDone != 0 {
		p.done, p.vital = append(p.done, slotID{m.Trunk, m.Slot}), true
	}
	p.vital = p.vital || why != nil && why.Code == wire.CodeEnough
	if len(p.marks) > wire.MaxReport-wire.MaxEntry {
		p.flushMarks()
	}
}

// grant adds a grant to the round, behind the marks so far.
func (p *reporter) grant(g *wire.Grant) {
	p.grants = g.Append(p.grants)
	if len(p.grants) > wire.MaxReport-wire.MaxEntry {
		p.flush()
	}
}

func (p *reporter) flush() {
	p.flushMarks()
	p.add(wire.KindGrants, p.grants, false)
	p.grants = p.grants[:0]
}

func (p *reporter) flushMarks() {
	p.add(wire.KindMarks, p.marks, p.vital)
	p.marks, p.vital = p.marks[:0], false
}

func (p *reporter) add(kind wire.Kind, payload []byte, vital bool) {
	if len(payload) > 0 {
		data, page := memory.Copy(payload)
		p.entries = append(p.entries, stream.Entry{Frame: wire.Frame{Kind: kind, Payload: data}, Page: page, Vital: vital})
	}
}
