package balance

import (
	"bytes"
	"testing"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/queue"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// keeperOfFour returns a keeper with four buffers of 1 KiB, which must all be back after the test.
func keeperOfFour(t *testing.T) *Keeper {
	pool := buffer.NewPool(4<<10, 1<<10)
	share, err := pool.Open(4)
	if err != nil {
		t.Fatal(err)
	}
	k := NewKeeper(share, 1<<10)
	t.Cleanup(func() {
		k.Close()
		if s := pool.Stats(); s.InUse+s.Guaranteed > 0 {
			t.Errorf("the pool is left with %+v", s)
		}
	})
	return k
}

// runOf returns a run with a record of one byte for each of the text's.
func runOf(text []byte) queue.Segment {
	s := queue.Segment{Records: int32(len(text))}
	for _, c := range text {
		s.Data = append(s.Data, 1, c)
	}
	s.Data, s.Page = memory.Copy(s.Data)
	return s
}

func TestAKeeperIsFullAtThreeQuartersOfItsShareAndSaysSoOnce(t *testing.T) {
	k := keeperOfFour(t)
	if k.Notice(wire.EventDrained) != nil {
		t.Error("a consumer that has nothing to confirm is told to")
	}
	for s := runOf(make([]byte, 128)); k.Records() < 4<<10 && k.Admit(&s, len(s.Data)); s = runOf(make([]byte, 128)) {
		k.Keep(s).Page.Release()
	}
	if k.Records() != 3<<10/2 || !k.Full() || k.Notice(wire.EventWindowFull) == nil || k.Notice(wire.EventWindowFull) != nil {
		t.Errorf("it keeps %d records; full: %v", k.Records(), k.Full())
	}
	k.Confirm(0)
	stillFull := k.Full()
	k.Confirm(1)
	if !stillFull || k.Full() || k.Notice(wire.EventWindowFull) == nil {
		t.Errorf("full after no record is confirmed: %v, and after one: %v", stillFull, k.Full())
	}
	if !k.Admit(&queue.Segment{Rerouted: true}, 1<<10) {
		t.Error("a rerouted run is refused, though it takes no more memory")
	}
}

func TestWhatIsNotConfirmedIsReroutedInOrderAheadOfTheRest(t *testing.T) {
	for confirmed, want := range []string{"abcdeZ", "bcdeZ", "cdeZ", "deZ", "eZ", "Z"} {
		k := keeperOfFour(t)
		for _, text := range []string{"ab", "cde"} {
			k.Keep(runOf([]byte(text))).Page.Release()
			k.tail.Drop()
		}
		var unbound queue.Queue
		unbound.Add(runOf([]byte("Z")))
		k.Confirm(confirmed)
		rerouted, got := k.Reroute(&unbound), ""
		for unbound.Len() > 0 {
			s := unbound.Take()
			got += string(bytes.ReplaceAll(s.Data, []byte{1}, nil))
			if s.Rerouted != (unbound.Len() > 0) {
				t.Errorf("%q is marked as rerouted: %v", s.Data, s.Rerouted)
			}
			s.Page.Release()
		}
		if got != want || rerouted != len(want)-1 || unbound.Records+unbound.Bytes+k.Records() != 0 {
			t.Errorf("with %d confirmed, %d are rerouted, and the queue has %q", confirmed, rerouted, got)
		}
	}
}
