package buffer

import "testing"

func TestACrowdDoesNotStarveAFewBesideIt(t *testing.T) {
	p := NewPool(1301*size, size) // 900 to lend, beside 101 minimums
	var crowd []*Share
	for range 100 {
		s := open(t, p, 1)
		s.Join("crowd")
		crowd = append(crowd, s)
	}
	lone := open(t, p, 1)
	lone.Join("lone")
	lone.Join("crowd") // is ignored
	if each, one := crowd[0].Limit(), lone.Limit(); each != 1+900*10/11/100 || one != 1+900/11 {
		t.Errorf("one of the crowd may have %d buffers, and the lone share %d", each, one)
	}
	for _, s := range crowd {
		takeAll(s)
	}
	if got := len(takeAll(lone)); got != lone.Limit() {
		t.Errorf("the lone share got %d of its %d buffers", got, lone.Limit())
	}
	for _, s := range crowd {
		s.Close()
	}
	if got := lone.Limit(); got != 1+1300*3/4 {
		t.Errorf("alone it may have %d buffers", got)
	}
	if lone.Close(); len(p.groups) != 0 || p.weight != 0 {
		t.Errorf("%d groups and a weight of %d are left", len(p.groups), p.weight)
	}
}
