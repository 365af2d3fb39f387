// Package fifo provides a ring-backed queue that does not allocate once it has
// reached its working size. Bounding it is the caller's job.
package fifo

import "math/bits"

// Queue is a double-ended queue. The zero value is empty. Pointers into it are
// valid until the next push.
type Queue[T any] struct {
	ring    []T // its length is a power of two
	head, n int
}

// Len returns the number of elements.
func (q *Queue[T]) Len() int { return q.n }

// At returns the element i places from the front.
func (q *Queue[T]) At(i int) *T { return &q.ring[(q.head+i)&(len(q.ring)-1)] }

// Front returns the oldest element of a queue that is not empty.
func (q *Queue[T]) Front() *T { return &q.ring[q.head] }

// Back returns the newest element of a queue that is not empty.
func (q *Queue[T]) Back() *T { return q.At(q.n - 1) }

// Push adds v at the back.
func (q *Queue[T]) Push(v T) {
	if q.n == len(q.ring) {
		q.grow()
	}
	*q.At(q.n) = v
	q.n++
}

// PushFront adds v at the front.
func (q *Queue[T]) PushFront(v T) {
	if q.n == len(q.ring) {
		q.grow()
	}
	q.head = (q.head - 1) & (len(q.ring) - 1)
	q.ring[q.head] = v
	q.n++
}

// Pop removes and returns the front of a queue that is not empty.
func (q *Queue[T]) Pop() T {
	var zero T
	v := q.ring[q.head]
	q.ring[q.head] = zero
	q.head = (q.head + 1) & (len(q.ring) - 1)
	q.n--
	if q.n == 0 {
		q.head = 0 // the slots that are likeliest to be in the cache
	}
	return v
}

// Reserve makes room for n elements in all.
func (q *Queue[T]) Reserve(n int) {
	if n <= len(q.ring) {
		return
	}
	ring := make([]T, 1<<bits.Len(uint(n-1)))
	moved := copy(ring, q.ring[q.head:])
	copy(ring[moved:], q.ring[:q.head])
	q.ring, q.head = ring, 0
}

func (q *Queue[T]) grow() { q.Reserve(max(2, q.n+1)) }

// PopBack removes the back of a queue that is not empty.
func (q *Queue[T]) PopBack() {
	var zero T
	*q.Back() = zero
	q.n--
}
