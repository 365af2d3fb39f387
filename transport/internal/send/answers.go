package send

import (
	"slices"
	"unsafe"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// Answer posts the consumers' frames among those of one read. An error cuts the peer off.
func (s *Sender) Answer(w *work.List, frames []wire.Frame) (err error) {
	if !slices.ContainsFunc(frames, func(f wire.Frame) bool { return f.Kind.FromConsumer() }) {
		return nil
	}
	s.post(w, func(m *mail) {
		if len(m.text)+int(unsafe.Sizeof(wire.Frame{}))*len(m.answers) > maxMail {
			err = fault.Errorf(fault.ErrLimit, "it answers faster than its answers can be read")
			return
		}
		for _, f := range frames {
			if f.Kind.FromConsumer() {
				m.text = append(m.text, f.Payload...)
				f.Size, f.Payload = uint32(len(f.Payload)), nil
				m.answers = append(m.answers, f)
			}
		}
	})
	return err
}

func (s *Sender) readAnswers(b *batch, m *mail) (err error) {
	text := m.text
	for i := 0; i < len(m.answers) && err == nil; i++ {
		f := &m.answers[i]
		f.Payload, text = text[:f.Size], text[f.Size:]
		switch f.Kind {
		case wire.KindRefuse:
			s.refusal = f.Abort()
		case wire.KindMarks:
			err = s.readMarks(b, f.Payload)
		default:
			err = s.readGrants(b, f.Payload)
		}
	}
	return err
}

func (s *Sender) readGrants(b *batch, rest []byte) (err error) {
	var g wire.Grant
	for len(rest) > 0 {
		rest, err = g.Read(rest)
		if err != nil {
			return err
		}
		switch a := s.accounts[g.Account]; {
		case a == nil:
		case g.Flags&wire.GrantSettle != 0:
			a.over = true
			delete(s.accounts, g.Account)
		case g.Epoch > a.ledger.Epoch():
			return fault.Errorf(fault.ErrProtocol, "its credit for account %d is of an epoch that has not begun", a.id)
		default:
			a.grant(b, &g)
		}
	}
	return nil
}

func (a *account) grant(b *batch, g *wire.Grant) {
	a.ledger.Grant(g.Epoch, g.Limit)
	if !a.slow || g.Window.Records > a.window.Records+a.window.Records/4 {
		// It is only catching up, which is worth waiting for.
		a.lagging = false
		if a.line != nil && a.line.blockedAt != 0 {
			a.line.blockedAt = max(a.line.blockedAt, b.w.Now-work.Soon)
		}
	}
	a.window = g.Window
	if g.Flags&wire.GrantRecall != 0 && g.Epoch == a.ledger.Epoch() {
		b.add(wire.Frame{Kind: wire.KindReturn, ID: a.id})
		b.patience.Provoked = true
		a.ledger.EndEpoch()
		a.asked = 0
	}
	a.changed(b.sender)
}

func (s *Sender) readMarks(b *batch, rest []byte) (err error) {
	var m wire.Mark
	for len(rest) > 0 && err == nil {
		rest, err = m.Read(rest)
		if err == nil {
			err = s.readMark(b, &m)
		}
	}
	return err
}

func (s *Sender) readMark(b *batch, m *wire.Mark) error {
	// The account is entered even if this channel is no longer wanted: others may join it, and its credit
	// is told only once.
	var joins *account
	if m.Flags&wire.MarkAccept != 0 {
		joins = s.accounts[m.Account]
		if joins == nil && len(s.accounts) > spareAccounts+wire.MaxSlots*len(s.ports) {
			return fault.Errorf(fault.ErrLimit, "it leaves %d accounts open", len(s.accounts))
		}
		if joins == nil {
			joins = &account{id: m.Account}
			s.accounts[m.Account] = joins
		}
	}
	p, refused := s.trunks[m.Trunk], m.Flags&wire.MarkRefused != 0
	b.patience.Provoked = b.patience.Provoked || refused // an output that reroutes opens the channel again
	switch {
	case p == nil && (m.Trunk == 0 || m.Trunk > s.lastTrunk && !s.wrapped):
		return fault.Errorf(fault.ErrProtocol, "it names channel %d, which was never opened", m.Trunk)
	case p == nil:
		return nil
	case refused && s.refusal == nil:
		return fault.Errorf(fault.ErrProtocol, "it refuses channel %d without a reason", m.Trunk)
	case refused && m.Slot == wire.AllSlots:
		p.refuseAll(b.w, s.refusal)
		return nil
	case int(m.Slot) >= len(p.trunk.channels):
		return fault.Errorf(fault.ErrProtocol, "it names slot %d of a trunk of %d", m.Slot, len(p.trunk.channels))
	}
	return p.mark(b, m, joins)
}
