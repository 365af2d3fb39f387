package registry

import (
	"time"

	"github.com/shuffled/shuffled/internal/fifo"
)

// maxRemembered bounds a memory, whose entries peers can cause.
const maxRemembered = 1 << 13

// A memory is a map that forgets: after a time, and the oldest first when it is full.
type memory[K comparable, V any] struct {
	span    time.Duration
	entries map[K]dated[V]
	order   fifo.Queue[dated[K]]
}

type dated[T any] struct {
	value T
	at    time.Duration
}

func (m *memory[K, V]) put(k K, v V, now time.Duration) {
	if m.entries == nil {
		m.entries = map[K]dated[V]{}
	}
	m.forget(now, maxRemembered-1) // first, or the queue would double for the one more
	m.entries[k] = dated[V]{v, now}
	m.order.Push(dated[K]{k, now})
}

func (m *memory[K, V]) get(k K, now time.Duration) (V, bool) {
	m.forget(now, maxRemembered)
	e, ok := m.entries[k]
	return e.value, ok
}

func (m *memory[K, V]) forget(now time.Duration, keep int) {
	for m.order.Len() > keep || m.order.Len() > 0 && now-m.order.Front().at >= m.span {
		oldest := m.order.Pop()
		if m.entries[oldest.value].at == oldest.at {
			delete(m.entries, oldest.value)
		}
	}
}
