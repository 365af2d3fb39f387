package sim

import (
	"bytes"
	"slices"
)

// A loan is memory that a socket was given by splicing. The simulated kernel reads it as late as a
// real one could: when the peer does, or at the very end if the bytes never arrive.
type loan struct {
	from      *socket
	at        int // in the connection's bytes
	data, was []byte
}

func (s *socket) Splices() bool { return !s.m.blocking && s.m.w.Tamper == nil }

// borrow notes the parts of a batch that is about to be written.
func (s *socket) borrow(parts [][]byte) {
	w, at := s.m.w, s.sent
	for _, part := range parts {
		w.loans = append(w.loans, loan{s, at, part, bytes.Clone(part)})
		at += len(part)
	}
	w.spliced++
}

// deliver reads the next n of the socket's bytes.
func (s *socket) deliver(n int) {
	w := s.m.w
	s.delivered += n
	for i := range w.loans {
		if l := &w.loans[i]; l.from == s && l.at < s.delivered {
			read := min(s.delivered-l.at, len(l.data))
			l.check(read)
			l.at, l.data, l.was = l.at+read, l.data[read:], l.was[read:]
		}
	}
	w.loans = slices.DeleteFunc(w.loans, func(l loan) bool { return len(l.data) == 0 })
}

func (l *loan) check(n int) {
	if m := l.from.m; !bytes.Equal(l.data[:n], l.was[:n]) {
		m.w.failf("%s has changed memory that its socket refers to, from byte %d of the connection", m, l.at)
	}
}

func (w *world) checkLoans() {
	for _, l := range w.loans {
		l.check(len(l.data))
	}
}

// disown gives b other memory, which ends the loans that lie in it.
func (w *world) disown(b []byte) {
	if w.NeverDisown {
		return
	}
	w.checkLoans()
	for i := range b {
		b[i] = ^b[i]
	}
	w.loans = slices.DeleteFunc(w.loans, func(l loan) bool { return l.data[0] != l.was[0] })
}
