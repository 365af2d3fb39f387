package registry

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
)

// maxAborts bounds those that are remembered, since peers can cause them.
const maxAborts = 1 << 13

// An abort is the end of an exchange's attempts up to one.
type abort struct {
	exchange string
	attempt  uint64
	cause    error
	at       time.Duration
}

// aborts forgets each after a time, and the oldest first when it is full.
type aborts struct {
	span   time.Duration
	latest map[string]*abort // by exchange
	order  fifo.Queue[*abort]
}

func (m *aborts) add(a *abort) {
	if m.order.Len() == maxAborts {
		m.forgetOldest()
	}
	m.latest[a.exchange] = a
	m.order.Push(a)
}

// cause returns why an attempt is over, or nil.
func (m *aborts) cause(exchange string, attempt uint64, now time.Duration) error {
	for m.order.Len() > 0 && now-(*m.order.Front()).at >= m.span {
		m.forgetOldest()
	}
	if a := m.latest[exchange]; a != nil && attempt <= a.attempt {
		return a.cause
	}
	return nil
}

func (m *aborts) forgetOldest() {
	a := m.order.Pop()
	if m.latest[a.exchange] == a {
		delete(m.latest, a.exchange)
	}
}
