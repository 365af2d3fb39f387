package dispatch

import (
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// owedBytes is how much awaited credit is worth a system call, whoever else has more to add.
const owedBytes = 256 << 10

// A Report is what an input has to say to the producers of one account. It is made at the
// moment of sending, so that changes coalesce.
type Report struct {
	Marks                 []Mark
	Credit                wire.Credit
	Grant, Recall, Settle bool // whether to send Credit, to recall it, and to close the account
}

// reporter is the part of a Sender that sends inputs' reports.
type reporter struct {
	deferred []*Inlet
	current  Report
	marks    []byte
	vital    bool
	reason   *wire.Abort // the last that was sent
	grants   []wire.Frame
	over     []slotID // channels that have had their last word
}

type slotID struct {
	trunk uint32
	slot  uint16
}

// The ways of having an inlet's input asked for a report. Each is a task.
type (
	// ReportNow is for what a producer may be waiting for.
	ReportNow Inlet
	// ReportSoon is for credit that is awaited, but may share a system call with that of
	// other inputs. [Pay] sends it.
	ReportSoon Inlet
	// ReportLater is for the rest.
	ReportLater Inlet
	// Pay sends whatever ReportSoon has kept back on the inlet's link.
	Pay Inlet
)

// Run implements [work.Task].
func (in *ReportNow) Run(w *work.List) { (*Inlet)(in).post(w, true, 0) }

// Run implements [work.Task].
func (in *ReportSoon) Run(w *work.List) { (*Inlet)(in).post(w, false, max(in.worth.Load(), 1)) }

// Run implements [work.Task].
func (in *ReportLater) Run(w *work.List) { (*Inlet)(in).post(w, false, 0) }

// Run implements [work.Task].
func (in *Pay) Run(w *work.List) { in.peer.Sender.kick(w) }

// Owes reports whether Pay would do anything. Anyone may call it.
func (in *Inlet) Owes() bool { return in.peer.Sender.owes.Load() }

func (in *Inlet) post(w *work.List, urgent bool, owed uint64) {
	s := &in.peer.Sender
	s.mu.Lock()
	m := &s.mail
	if !in.posted {
		in.posted, m.inlets = true, append(m.inlets, in)
	}
	if m.owed == 0 && owed > 0 {
		s.owes.Store(true)
	}
	m.owed += owed
	m.urgent = m.urgent || urgent
	urgent = urgent || m.owed >= owedBytes
	s.mu.Unlock()
	if urgent {
		s.kick(w)
	} else {
		s.alarm.Set(w, w.Now+work.Soon)
	}
}

func (s *Sender) refuse(w *work.List, trunk uint32, slot uint16, why *wire.Abort) {
	m := Mark{Mark: wire.Mark{Trunk: trunk, Slot: slot, Flags: wire.MarkRefused}, Refusal: why}
	w.Do(work.Func(func(w *work.List) {
		s.post(w, func(mail *mail) { mail.refusals = append(mail.refusals, m) })
	}))
}

// report sends the marks of all inputs in one frame, and then their credit. So a channel
// hears of its account, or that it is held, before any credit that was granted after.
func (s *Sender) report(b *Batch, m *mail, congested bool) {
	for _, in := range m.inlets {
		if !in.deferred {
			in.deferred, s.deferred = true, append(s.deferred, in)
		}
	}
	for i := range m.refusals {
		s.sendMark(b, &m.refusals[i])
	}
	if !congested {
		for _, in := range s.deferred {
			in.deferred = false
			s.sendReport(b, in)
		}
		clear(s.deferred)
		s.deferred = s.deferred[:0]
	}
	s.flushMarks(b)
	for _, f := range s.grants {
		b.add(f, nil)
	}
	s.grants = s.grants[:0]
}

func (s *Sender) sendReport(b *Batch, in *Inlet) {
	r := &s.current
	*r = Report{Marks: r.Marks[:0]}
	in.Sink.Report(r)
	if r.Grant {
		s.grants = append(s.grants, r.Credit.Frame(in.id))
	}
	if r.Recall {
		s.grants = append(s.grants, wire.Recall(in.id, r.Credit.Epoch))
	}
	if s.version == wire.V1 { // Credit carries the counts, and must come before the last word
		for _, f := range s.grants {
			b.add(f, nil)
		}
		s.grants = s.grants[:0]
	} else if r.Settle {
		s.grants = append(s.grants, wire.Frame{Kind: wire.KindSettle, ID: in.id})
	}
	for i := range r.Marks {
		m := &r.Marks[i]
		m.Account = in.id
		// A refused channel of version 2 goes on spending its account until its producer
		// answers with Cancel.
		if s.sendMark(b, m); m.Flags&wire.MarkDone != 0 || m.Flags&wire.MarkRefused != 0 && s.version == wire.V1 {
			s.over = append(s.over, slotID{m.Trunk, m.Slot})
		}
	}
}

func (s *Sender) sendMark(b *Batch, m *Mark) {
	done, refused := m.Flags&wire.MarkDone != 0, m.Flags&wire.MarkRefused != 0
	if s.version == wire.V1 {
		switch {
		case refused:
			b.add(m.Refusal.Frame(wire.V1, wire.KindRefuse, m.Trunk), nil)
		case done:
			b.add(wire.Frame{Kind: wire.KindDone, ID: m.Trunk}, nil)
			b.entries[len(b.entries)-1].Vital = true
		case m.Flags&wire.MarkLeave != 0:
			b.add(wire.Frame{Kind: wire.KindLeave, ID: m.Trunk}, nil)
		}
		return
	}
	if refused && m.Refusal != s.reason {
		s.flushMarks(b)
		s.reason = m.Refusal
		b.add(m.Refusal.Frame(s.version, wire.KindRefuse, 0), nil)
	}
	s.marks, s.vital = m.Append(s.marks), s.vital || done || refused && m.Refusal.Code == wire.CodeEnough
	if len(s.marks) > wire.MaxMarks-wire.MaxMark {
		s.flushMarks(b)
	}
}

func (s *Sender) flushMarks(b *Batch) {
	if len(s.marks) > 0 {
		payload, page := memory.Copy(s.marks)
		b.add(wire.Frame{Kind: wire.KindMarks, Payload: payload}, page)
		b.entries[len(b.entries)-1].Vital = s.vital
		s.marks, s.vital = s.marks[:0], false
	}
}

// reported closes the channels whose last word has entered the link.
func (s *Sender) reported(w *work.List) {
	if len(s.over) > 0 {
		s.peer.Receiver.closeAll(w, s.over)
		s.over = s.over[:0]
	}
}
