package worker

import (
	"testing"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
)

func TestANewOwnerThatRunsAheadIsCaught(t *testing.T) {
	k := newKeyState(3, 2)
	k.update(0, 5, 0)
	k.update(0, measure.FirstID(1), 0) // another producer has an order of its own
	k.update(1, 6, 0)
	k.update(1, 8, 1)
	if got, want := *k.moves(), (KeyMoves{Seen: 2, Moved: 1, Groups: 1}); got != want {
		t.Errorf("after an orderly move: got %+v, want %+v", got, want)
	}
	k.update(1, 7, 0)
	if got := k.moves().Reordered; got != 1 {
		t.Errorf("the old owner's late record counted as %d reordered", got)
	}
}

func TestACommitHasOneBatchForEachKey(t *testing.T) {
	c := newCommit(4, 3)
	for _, key := range []int{0, 0, 0, 0, 1, 2, 3} { // the last is never committed
		c.add(key)
	}
	if c.records != 6 || c.batches != 4 {
		t.Errorf("%d records in %d batches, want 6 in 4", c.records, c.batches)
	}
}
