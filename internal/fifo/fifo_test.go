package fifo

import (
	"math/rand/v2"
	"slices"
	"testing"
)

func TestAQueueBehavesLikeASlice(t *testing.T) {
	var (
		q    Queue[int]
		want []int
	)
	random := rand.New(rand.NewPCG(1, 2))
	for i := range 2000 {
		switch op := random.IntN(9); {
		case op < 3:
			q.Push(i)
			want = append(want, i)
		case op < 5:
			q.PushFront(i)
			want = slices.Insert(want, 0, i)
		case len(want) > 0:
			front, back := *q.Front(), *q.Back()
			if got := q.Pop(); got != want[0] || front != got || back != want[len(want)-1] {
				t.Fatalf("step %d: got %d, %d and %d of %v", i, front, back, got, want)
			}
			want = want[1:]
		}
		got := make([]int, q.Len())
		for j := range got {
			got[j] = *q.At(j)
		}
		if !slices.Equal(got, want) {
			t.Fatalf("step %d: got %v, want %v", i, got, want)
		}
	}
}

func TestAQueueAtItsWorkingSizeNeitherAllocatesNorHoldsOn(t *testing.T) {
	var q Queue[*int]
	v := new(int)
	allocations := testing.AllocsPerRun(100, func() {
		q.Push(v)
		q.PushFront(v)
		q.Pop()
		q.Pop()
	})
	if allocations > 0 || slices.Contains(q.ring, v) {
		t.Errorf("%v allocations, and the ring is %v", allocations, q.ring)
	}
}

func TestReservingKeepsTheOrderOfAQueueThatWraps(t *testing.T) {
	var q Queue[int]
	q.Push(2)
	q.Push(3)
	q.PushFront(1)
	q.Reserve(100)
	if len(q.ring) != 128 || q.Len() != 3 || *q.At(0) != 1 || *q.At(1) != 2 || *q.At(2) != 3 {
		t.Errorf("got %v from %d", q.ring, q.head)
	}
}
