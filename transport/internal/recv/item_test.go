package recv

import (
	"bytes"
	"testing"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const testBuffer = 1 << 10

// lonely returns an account of an input that has no link, and slabs of which six are lent.
func lonely(t *testing.T) (*account, *memory.Slabs) {
	share, err := buffer.NewPool(128*testBuffer, testBuffer).Open(128)
	if err != nil {
		t.Fatal(err)
	}
	in := NewInput(&Env{BufferSize: testBuffer}, Config{}, share, Place{}, 1)
	return &account{in: in, from: new(Receiver)}, memory.NewSlabs(8, 64*testBuffer)
}

// listed returns a list of so many records in a slab. Each is its number, over and over.
func listed(a *account, slabs *memory.Slabs, records, size int) item {
	l := a.newList()
	for i := range records {
		data, page := slabs.Get(size)
		copy(data, bytes.Repeat([]byte{byte(i)}, size))
		l.add(page, page.Offset(data), framing.NewPlace(0, 0, size, uint16(i)))
		page.Release()
	}
	return item{kind: aList, account: a, list: l, cost: l.cost(), records: uint32(records)}
}

func TestARunIsLentOnlyFromASlabThatMayBe(t *testing.T) {
	for name, c := range map[string]struct {
		slabsInUse int
		codec      codec.ID
		forOthers  bool
		lent       bool
		tenure     tenure
	}{
		"its own":            {slabsInUse: 5, lent: true},
		"a broadcast":        {forOthers: true, lent: true, tenure: shared},
		"slabs are short":    {slabsInUse: 6, forOthers: true},
		"there are no slabs": {slabsInUse: 8},
		"it is compressed":   {codec: codec.S2},
	} {
		a, slabs := lonely(t)
		for range c.slabsInUse {
			slabs.Get(64 * testBuffer)
		}
		data, page := slabs.Get(5)
		it := item{account: a, codec: c.codec}
		a.in.hold(&it, &wire.Frame{Size: 5, Payload: data[:copy(data, "hello")]}, page, c.forOthers)
		if lent := &it.data[0] == &data[0]; lent != c.lent || it.tenure != c.tenure || string(it.data) != "hello" || lent != (it.page == page) {
			t.Errorf("%s: it has %q with tenure %d; lent: %v", name, it.data, it.tenure, lent)
		}
		page.Release()
		it.release()
		if got := slabs.Lent(); got != c.slabsInUse {
			t.Errorf("%s: in the end %d slabs are lent", name, got)
		}
	}
}

func TestTheLongestListIsMovedOutWhole(t *testing.T) {
	for _, size := range []int{0, 1, 100, testBuffer/2 + 1, testBuffer - framing.HeadSize} {
		a, slabs := lonely(t)
		records := int(a.in.longestList())/(framing.HeadSize+size) + 1
		it := listed(a, slabs, records, size)
		a.in.moveOut(&it)
		if l := it.list; slabs.Lent() != 0 || len(l.places) != records || l.cost() != it.cost || len(l.pages) > framing.MaxPages {
			t.Fatalf("%d records of %d bytes become %d in %d pages, and %d slabs are lent", records, size, len(l.places), len(l.pages), slabs.Lent())
		}
		for i, p := range it.list.places {
			if !bytes.Equal(p.In(it.list.memory), bytes.Repeat([]byte{byte(i)}, size)) || int(p.Tag()) != i {
				t.Fatalf("record %d of %d bytes has changed", i, size)
			}
		}
	}
}

func TestOnlyWhatWasThereAtTheLastChoresIsMovedOut(t *testing.T) {
	a, slabs := lonely(t)
	in := a.in
	inSlab := func(i int) bool { return in.queue.At(i).list.pages[0].IsSlab() }
	in.queue.Push(listed(a, slabs, 1, 10))
	in.moveOutStale()
	early := !inSlab(0)
	in.queue.Push(listed(a, slabs, 1, 10))
	in.moveOutStale()
	if early || inSlab(0) || !inSlab(1) {
		t.Errorf("moved at once: %v; later the older is lent: %v, and the newer: %v", early, inSlab(0), inSlab(1))
	}
}

func TestARunOnLoanLeavesItsSlabWhenItGoesToTheSiding(t *testing.T) {
	a, slabs := lonely(t)
	ch := &channel{account: a}
	data, page := slabs.Get(5)
	ch.reshelve(item{kind: aRun, account: a, ch: ch, lent: true, page: page, data: data[:copy(data, "hello")]})
	if it := ch.siding.queue.Front(); string(it.data) != "hello" || !it.lent || slabs.Lent() != 0 {
		t.Errorf("the siding has %q, on loan: %v, and %d slabs are lent", it.data, it.lent, slabs.Lent())
	}
}

func TestOnlyAShortListJoinsTheOneBeforeItAndOnlyUpToAStep(t *testing.T) {
	for _, c := range []struct {
		first, next int
		joins       bool
	}{{1, 15, true}, {1, 16, false}, {99, 1, true}, {100, 1, false}} {
		a, slabs := lonely(t)
		a.Window.Bytes = 2000
		first, next := listed(a, slabs, c.first, 6), listed(a, slabs, c.next, 6)
		if got := first.takesIn(&next); got != c.joins {
			t.Errorf("%+v: it joins: %v", c, got)
		}
	}
}

func TestWhatIsPutBackTakesItsCostAndItsMemoryWithIt(t *testing.T) {
	a, slabs := lonely(t)
	c := current{item: listed(a, slabs, 5, 6)}
	rest := c.split(Unread{Records: 2})
	if c.cost != (credit.Amount{Bytes: 30, Records: 3}) || rest.cost != (credit.Amount{Bytes: 20, Records: 2}) {
		t.Errorf("what was read costs %v, and the rest %v", c.cost, rest.cost)
	}
	c.discard()
	if got := rest.list.places[0].In(rest.list.memory); got[0] != 3 || slabs.Lent() != 1 {
		t.Errorf("the rest starts with %v, and %d slabs are lent", got, slabs.Lent())
	}
	rest.release()
	if slabs.Lent() != 0 {
		t.Error("a slab is still lent")
	}
}
