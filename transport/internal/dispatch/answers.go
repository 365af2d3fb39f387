package dispatch

import (
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// maxMail bounds the bytes of answers that wait for the holder of the turn.
const maxMail = 128 << 20

// A Mark is a consumer's word on one channel.
type Mark struct {
	wire.Mark
	// Bare is set if the mark has flags only, and the counts stay as they were.
	Bare    bool
	Refusal *wire.Abort // with MarkRefused
}

// answerer is the part of a Sender that reads consumers' frames.
type answerer struct {
	mark    Mark
	refusal *wire.Abort // the last that the peer sent
	replied bool        // this round has frames that the peer asked for, and that cannot wait
}

// answer posts a consumer's frame.
func (s *Sender) answer(f *wire.Frame) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	m := &s.mail
	if len(m.text)+128*len(m.answers) > maxMail {
		return fault.Errorf(fault.ErrLimit, "it answers faster than its answers can be read")
	}
	m.answers, m.text = append(m.answers, *f), append(m.text, f.Payload...)
	last := &m.answers[len(m.answers)-1]
	last.Size, last.Payload = uint32(len(f.Payload)), nil
	s.heard.Store(true)
	return nil
}

func (s *Sender) answered(w *work.List) {
	if s.heard.Load() && s.heard.Swap(false) {
		s.kick(w)
	}
}

func (s *Sender) readAnswers(b *Batch, m *mail) (err error) {
	text := m.text
	for i := 0; i < len(m.answers) && err == nil; i++ {
		f := &m.answers[i]
		f.Payload, text = text[:f.Size], text[f.Size:]
		if s.version == wire.V1 && f.Kind != wire.KindRecall {
			err = s.readVersion1(b, f)
		} else {
			err = s.readAnswer(b, f)
		}
	}
	return err
}

func (s *Sender) readAnswer(b *Batch, f *wire.Frame) (err error) {
	switch f.Kind {
	case wire.KindRefuse:
		s.refusal = f.Abort()
		return nil
	case wire.KindMarks:
		for rest, m := f.Payload, &s.mark; len(rest) > 0 && err == nil; {
			*m = Mark{Refusal: s.refusal}
			if rest, err = m.Read(rest); err == nil {
				err = s.readMark(b, m)
			}
		}
		return err
	}
	switch a := s.accounts[f.ID]; {
	case a == nil: // none of its channels was still wanted
	case f.Kind == wire.KindCredit:
		return a.grant(b, f.Credit())
	case f.Kind == wire.KindSettle:
		a.over = true
		delete(s.accounts, f.ID)
	case f.Epoch() == a.ledger.Epoch() && !a.over:
		b.control(wire.Frame{Kind: wire.KindReturn, ID: f.ID})
		a.endEpoch(s)
		s.replied = true
	}
	return nil
}

// readVersion1 turns a channel's frame into a mark, and its Credit also into a grant.
func (s *Sender) readVersion1(b *Batch, f *wire.Frame) error {
	m := &s.mark
	*m = Mark{Mark: wire.Mark{Trunk: f.ID, Account: f.ID, Slot: s.trunks[f.ID].slot}, Bare: true}
	switch f.Kind {
	case wire.KindLeave:
		m.Flags = wire.MarkLeave
	case wire.KindDone:
		m.Flags = wire.MarkDone
	case wire.KindRefuse:
		m.Flags, m.Refusal = wire.MarkRefused, f.Abort()
		if p := s.trunks[f.ID].port; p != nil { // no Cancel follows, which would do this
			b.unpin = append(b.unpin, p)
		}
	default:
		c := f.Credit()
		if m.Bare, m.Confirmed, m.Events = false, c.Confirmed, c.Events; s.trunks[f.ID].port != nil {
			m.Flags = wire.MarkAccept
		}
	}
	err := s.readMark(b, m)
	switch a := s.accounts[f.ID]; {
	case a == nil || err != nil:
	case f.Kind == wire.KindCredit:
		return a.grant(b, f.Credit())
	case f.Kind != wire.KindLeave:
		a.over = true
	}
	return err
}

func (s *Sender) readMark(b *Batch, m *Mark) error {
	var joins *Account
	p := s.trunks[m.Trunk].port
	// The account is entered even if this channel is no longer wanted: others may join it,
	// and its credit is told only once.
	if m.Flags&wire.MarkAccept != 0 {
		if joins = s.accounts[m.Account]; joins == nil {
			if len(s.accounts) > 1<<20+wire.MaxSlots*len(s.ports) {
				return fault.Errorf(fault.ErrLimit, "it leaves %d accounts open", len(s.accounts))
			}
			joins = &Account{id: m.Account}
			s.accounts[m.Account] = joins
		}
	}
	refused := m.Flags&wire.MarkRefused != 0
	s.replied = s.replied || refused // an output that reroutes opens the channel again
	switch {
	case p == nil && (m.Trunk == 0 || m.Trunk > s.lastTrunk && !s.wrapped):
		return fault.Errorf(fault.ErrProtocol, "it names channel %d, which was never opened", m.Trunk)
	case p == nil:
		return nil
	case refused && m.Refusal == nil:
		return fault.Errorf(fault.ErrProtocol, "it refuses channel %d without a reason", m.Trunk)
	case refused && m.Slot == wire.AllSlots:
		for slot := range p.slots {
			m.Slot, m.Bare = uint16(slot), true
			if err := p.Source.Mark(b, p, m, nil); err != nil {
				return err
			}
		}
		return nil
	case int(m.Slot) >= p.slots:
		return fault.Errorf(fault.ErrProtocol, "it names slot %d of a trunk of %d", m.Slot, p.slots)
	}
	return p.Source.Mark(b, p, m, joins)
}

func (a *Account) grant(b *Batch, m wire.Credit) error {
	if m.Epoch > a.ledger.Epoch() {
		return fault.Errorf(fault.ErrProtocol, "its credit for account %d is of an epoch that has not begun", a.id)
	}
	a.ledger.Grant(m.Epoch, credit.Amount{Bytes: m.ByteLimit, Records: m.RecordLimit})
	if !a.slow || m.RecordWindow > a.Window.Records+a.Window.Records/4 {
		// It is only catching up, which is worth waiting for.
		if a.Lagging = false; a.line != nil && a.line.blockedAt != 0 {
			a.line.blockedAt = max(a.line.blockedAt, b.W.Now-work.Soon)
		}
	}
	a.Window = credit.Amount{Bytes: m.ByteWindow, Records: m.RecordWindow}
	a.changed(b.s)
	return nil
}
