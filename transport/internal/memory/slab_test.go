package memory

import (
	"bytes"
	"testing"

	"github.com/shuffled/shuffled/internal/checked"
)

// arrive appends text behind what was begun, as a read does.
func arrive(s *Slabs, begun []byte, page *Page, text string) ([]byte, *Page) {
	slab, start := s.Borrow(begun, page, len(text))
	return slab.Return(start, copy(slab.Free(), text))
}

func TestASlabStartsOverOnlyOnceNobodyRefersToIt(t *testing.T) {
	s := NewSlabs(4, 64)
	first, p := arrive(s, nil, nil, "first")
	second, q := arrive(s, nil, nil, "second")
	if p != q || q.Offset(second) != len(first) || string(first) != "first" {
		t.Fatalf("the second read lies at %d, and the first is now %q", q.Offset(second), first)
	}
	p.Release()
	third, r := arrive(s, nil, nil, "third")
	if r.Offset(third) != len("firstsecond") || s.Lent() != 1 {
		t.Errorf("while a record is lent, the next read lies at %d, and %d slabs are lent", r.Offset(third), s.Lent())
	}
	release(q, r)
	if s.Lent() != 0 {
		t.Errorf("%d slabs are lent", s.Lent())
	}
	if fourth, p := arrive(s, nil, nil, "4"); p.Offset(fourth) != 0 || checked.Enabled && !checked.Poisoned(second) {
		t.Errorf("then a read lies at %d, and an old record is %q", p.Offset(fourth), second)
	}
}

func TestAnUnfinishedFrameIsCopiedOnlyIfItCannotGoOnWhereItIs(t *testing.T) {
	for name, c := range map[string]struct {
		between, rest string
		inPlace       bool
	}{
		"it is the last in its slab": {"", "-rest", true},
		"it just fits":               {"", "-0123456789", true},
		"it does not fit":            {"", "-0123456789a", false},
		"another link has read":      {"x", "-rest", false},
	} {
		s := NewSlabs(4, 16)
		begun, page := arrive(s, nil, nil, "begun")
		other, _ := arrive(s, nil, nil, c.between)
		whole, _ := arrive(s, begun, page, c.rest)
		if string(whole) != "begun"+c.rest || string(other) != c.between || (&whole[0] == &begun[0]) != c.inPlace {
			t.Errorf("%s: the frame is %q, in place: %v, and the other read is %q", name, whole, &whole[0] == &begun[0], other)
		}
	}
}

func TestAQuarterOfTheSlabsIsNotLentAndBeyondThemComeStandIns(t *testing.T) {
	const count, size = 8, 64
	s := NewSlabs(count, size)
	var pages []*Page
	for i := range count + 1 {
		data, p := s.Get(size)
		if len(data) != size || p.IsSlab() != (i < count) || p.Lendable() != (i < 6) {
			t.Errorf("page %d has %d bytes; a slab: %v, lendable: %v", i, len(data), p.IsSlab(), p.Lendable())
		}
		pages = append(pages, p)
	}
	release(pages[:3]...)
	if _, p := s.Get(size); p != pages[2] || !p.Lendable() {
		t.Error("the slab that was last released is not used again, or lending does not recover")
	}
	if data, p := s.Get(size + 1); p.IsSlab() || len(data) != size+1 {
		t.Errorf("more than a slab holds comes as %d bytes; in a slab: %v", len(data), p.IsSlab())
	}
}

func TestLendingGoesOnAfterABurstOfBorrowers(t *testing.T) {
	const count = 8
	s := NewSlabs(count, 64)
	var burst []*Slab
	for range count {
		slab, _ := s.Borrow(nil, nil, 1)
		burst = append(burst, slab)
	}
	for _, slab := range burst {
		_, p := slab.Return(0, 1)
		p.Release()
	}
	if _, p := s.Get(1); !p.Lendable() || s.Lent() != 1 {
		t.Errorf("the next read is lendable: %v, and %d slabs are lent", p.Lendable(), s.Lent())
	}
}

func TestATailPacksAndGivesBackWhatItHasNotUsed(t *testing.T) {
	a, _, _ := newArena(t, 1, 0)
	var tail Tail
	first, p := tail.Add(a, 100, size/2)
	second, q := tail.Add(a, size/2-100, size/2)
	p.Retain()
	third, r := tail.Add(a, 1, size/2)
	if !Adjoin(first, p, second, q) || Adjoin(second, q, first, p) || Adjoin(second, q, third, r) {
		t.Error("only the first two lie one behind the other in a page")
	}
	r.Retain()
	third[0] = 7
	tail.Drop()
	rest := a.pooled(size/2 - unit)
	if rest == nil {
		t.Fatal("what the tail had not used is not free")
	}
	copy(rest.Bytes(), bytes.Repeat([]byte{9}, size))
	if third[0] != 7 {
		t.Error("what the tail had used is given out again")
	}
	release(p, r, rest)
}
