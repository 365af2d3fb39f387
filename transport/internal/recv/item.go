package recv

import (
	"slices"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An itemKind says what an item is.
type itemKind uint8

const (
	aRun  itemKind = iota // whole records of one channel, or a fragment of one
	aList                 // records of any of an account's channels
	anEvent
	anEnd
	aLoss  // of an elastic input's producer
	aClose // the last of a channel of an elastic input
	void   // a barrier that is being taken out of its place
)

// A tenure is how an item holds its run.
type tenure uint8

const (
	sole   tenure = iota // no other input reads those bytes
	shared               // they are in a slab, and other inputs may read them too
	onLoan               // they are in a local producer's page
)

// An item is something in an input's queue, or in a siding.
type item struct {
	account *account
	ch      *channel      // nil for a list
	cost    credit.Amount // that the account gets back with it
	records uint32        // that end in it
	kind    itemKind
	aside   bool // the cost is charged to the channel instead
	lent    bool // or else to the channel's loan

	list *list

	data     []byte // its capacity reaches to the end of the page
	page     *memory.Page
	listed   *[]byte // the copy of data that a barrier has listed
	total    uint32  // the length of the record that it is a fragment of
	packed   uint32  // so many bytes at the start of data are its compressed form
	codec    codec.ID
	tenure   tenure
	first    bool // a record begins in the fragment
	rerouted bool

	event *wire.Event // which other inputs share
	count uint64      // of the records before an end
	lost  error
}

// A marker is an item that is a channel's event, or else its end.
type marker struct {
	ch    *channel
	event *wire.Event
	count uint64 // of the records before an end, or what an event costs on loan
	after uint64 // so many items of the queue
}

func (m *marker) item() item {
	if m.event == nil {
		return item{kind: anEnd, account: m.ch.account, ch: m.ch, count: m.count}
	}
	return item{kind: anEvent, account: m.ch.account, ch: m.ch, event: m.event, lent: m.count > 0, cost: credit.Amount{Bytes: m.count}}
}

// release lets go of the item's memory.
func (it *item) release() {
	if it.list != nil {
		it.list.reset()
		it.account.spare = append(it.account.spare, it.list)
	}
	if it.tenure == onLoan {
		it.page.Return()
	} else {
		it.page.Release()
	}
	it.list, it.data, it.page, it.tenure = nil, nil, nil, sole
}

// A list says where records lie, and holds a reference to each of their pages.
type list struct {
	places []framing.Place
	bytes  uint64       // that they cost in credit
	page   *memory.Page // the last of them
	pages  []*memory.Page
	memory [][]byte // of each page
}

func (l *list) cost() credit.Amount {
	return credit.Amount{Bytes: l.bytes, Records: uint64(len(l.places))}
}

// turnTo makes the page the list's last.
func (l *list) turnTo(page *memory.Page) {
	if l.page != page {
		l.page, l.pages, l.memory = page.Retain(), append(l.pages, page), append(l.memory, page.Bytes())
	}
}

func (l *list) add(page *memory.Page, offset int, p framing.Place) {
	l.turnTo(page)
	l.places = append(l.places, framing.NewPlace(len(l.pages)-1, offset, p.Size(), p.Tag()))
	l.bytes += framing.HeadSize + uint64(p.Size())
}

// addFrom adds some places of another list.
func (l *list) addFrom(other *list, places []framing.Place) {
	for _, p := range places {
		l.add(other.pages[p.Page()], p.Offset(), p)
	}
}

func (l *list) reset() {
	for _, page := range l.pages {
		page.Release()
	}
	clear(l.pages)
	clear(l.memory)
	*l = list{places: l.places[:0], pages: l.pages[:0], memory: l.memory[:0]}
}

// newList returns an empty list, with the memory of one that has been read if there is any.
func (a *account) newList() *list {
	last := len(a.spare) - 1
	if last < 0 {
		return new(list)
	}
	l := a.spare[last]
	a.spare[last], a.spare = nil, a.spare[:last]
	return l
}

func (in *Input) longestList() uint64 { return uint64(listBuffers * in.env.BufferSize) }

// pack returns n bytes of the input's own memory, which credit has set aside. It expects that
// they are the first of so many.
func (in *Input) pack(n, expected int) ([]byte, *memory.Page) {
	size := in.env.BufferSize
	return in.tail.Add(in.arena, n, min(max(expected, size/8), size))
}

func (it *item) inSlab() bool {
	return it.page.IsSlab() || it.list != nil && slices.ContainsFunc(it.list.pages, (*memory.Page).IsSlab)
}

// moveOut copies an item's records out of the slabs, or out of a stand-in for those.
func (in *Input) moveOut(it *item) {
	moved := *it
	if old := it.list; old != nil {
		moved.list = it.account.newList()
		for _, p := range old.places {
			data, page := in.pack(p.Size(), int(old.bytes-moved.list.bytes))
			copy(data, p.In(old.memory))
			moved.list.add(page, page.Offset(data), p)
		}
	} else {
		moved.data, moved.page = in.pack(len(it.data), len(it.data))
		moved.tenure = sole
		moved.page.Retain()
		copy(moved.data, it.data)
	}
	it.release()
	*it = moved
}

// moveOutStale frees the slabs of what has stayed in the queue since the last call. A consumer
// that has stopped then keeps only those of the item that it is in.
func (in *Input) moveOutStale() {
	for i := 0; i < in.queue.Len() && in.popped+uint64(i) < in.stale; i++ {
		if it := in.queue.At(i); it.inSlab() {
			in.moveOut(it)
		}
	}
	in.stale = in.popped + uint64(in.queue.Len())
}
