package stream

import (
	"bytes"
	"slices"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A borrower keeps every payload where it has arrived.
type borrower struct {
	*rig
	payloads [][]byte
	pages    []*memory.Page
}

func (b *borrower) Receive(_ *work.List, frames []wire.Frame, page *memory.Page) error {
	for _, f := range frames {
		b.payloads, b.pages = append(b.payloads, f.Payload), append(b.pages, page.Retain())
	}
	return nil
}

func (b *borrower) connect(name string) *Conn {
	_, c := b.accept(name)
	c.link.user = b
	send(c, wire.Ack{}.Frame(0))
	return c
}

func notes(payloads ...[]byte) []byte {
	e := wire.Encoder{Checked: true}
	for _, p := range payloads {
		e.Add(&wire.Frame{Kind: wire.KindNote, Payload: p})
	}
	return bytes.Join(e.Slices(), nil)
}

func TestLinksThatShareSlabsGetTheirOwnFramesWholeHoweverTheyAreCut(t *testing.T) {
	want := [][]byte{bytes.Repeat([]byte("a"), 300), []byte("b"), bytes.Repeat([]byte("c"), 700)}
	for name, slabs := range map[string][2]int{"ample": {4, 256 << 10}, "small": {64, 800}, "used up": {1, 500}} {
		for _, piece := range []int{1, wire.HeaderSize, 333, 2000} {
			r := newRig(t)
			r.table.slabs = memory.NewSlabs(slabs[0], slabs[1])
			users := []*borrower{{rig: r}, {rig: r}}
			conns := []*Conn{users[0].connect("a"), users[1].connect("c")}
			for part := range slices.Chunk(notes(want...), piece) {
				conns[0].Receive(part, nil)
				conns[1].Receive(part[:1], func(to []byte) int { return copy(to, part[1:]) })
			}
			for _, u := range users {
				if !slices.EqualFunc(u.payloads, want, bytes.Equal) {
					t.Errorf("%s slabs, pieces of %d: got %.10q", name, piece, u.payloads)
				}
				for _, p := range u.pages {
					p.Release()
				}
			}
			if lent := r.table.slabs.Lent(); lent != 0 {
				t.Errorf("%s slabs, pieces of %d: idle links hold %d", name, piece, lent)
			}
		}
	}
}

func TestAConnectionThatEndsWithinAFrameLetsGoOfItsSlab(t *testing.T) {
	r := newRig(t)
	c := r.connect()
	c.Receive(notes([]byte("unfinished"))[:wire.HeaderSize+1], nil)
	before := r.table.slabs.Lent()
	c.Closed(errReplaced)
	if after := r.table.slabs.Lent(); before != 1 || after != 0 {
		t.Errorf("it holds %d slabs, and then %d", before, after)
	}
}

func TestNoDamagedFrameIsLentAndTheLinkResumesAtIt(t *testing.T) {
	first := notes([]byte("sound"))
	for bit := range 8 * len(notes([]byte("pay 100"))) {
		u := &borrower{rig: newRig(t)}
		c, arriving := u.connect("a"), notes([]byte("sound"), []byte("pay 100"), []byte("later"))
		arriving[len(first)+bit/8] ^= 1 << (bit % 8)
		c.Receive(arriving, nil)
		if len(u.payloads) != 1 || c.link.Stats().Connected {
			t.Fatalf("with bit %d flipped, %q arrive, and the link is %+v", bit, u.payloads, c.link.Stats())
		}
		if got := u.ack(u.connect("a"), 0); got != 1 {
			t.Fatalf("with bit %d flipped, the link resumes after %d frames", bit, got)
		}
	}
}
