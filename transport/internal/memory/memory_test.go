package memory

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/shuffled/shuffled/buffer"
)

const (
	size = 4096
	unit = size / units
)

// newArena returns an arena of exactly so many buffers, whose pool must be whole after the test.
func newArena(t *testing.T, buffers, budget int) (*Arena, *buffer.Pool, chan struct{}) {
	pool, ready := buffer.NewPool(int64(buffers*size), size), make(chan struct{}, 1)
	share, err := pool.Open(buffers)
	if err != nil {
		t.Fatal(err)
	}
	a := NewArena(share, size, &Budget{Limit: budget}, ready)
	t.Cleanup(func() {
		a.Close()
		if s := pool.Stats(); s.InUse+s.Borrowed+s.Guaranteed+a.budget.Used() > 0 || a.outside.Load() != 0 || a.Overdrawn() > 0 {
			t.Errorf("the pool is left with %+v, the budget with %d bytes, and the heap with %d", s, a.budget.Used(), a.outside.Load())
		}
	})
	return a, pool, ready
}

func release(pages ...*Page) {
	for _, p := range pages {
		p.Release()
	}
}

func TestPagesNeverOverlapWhoeverReleasesThem(t *testing.T) {
	a, _, _ := newArena(t, 4, 0)
	type filled struct {
		page *Page
		data []byte
		with byte
	}
	held, r := make(chan filled, 16), rand.New(rand.NewPCG(1, 1))
	var releasers sync.WaitGroup
	for range 2 {
		releasers.Go(func() {
			for f := range held {
				if bytes.Count(f.data, []byte{f.with}) != len(f.data) {
					t.Error("a page was written to by another's holder")
				}
				f.page.Release()
			}
		})
	}
	for i := range 3000 {
		n := 1 + r.IntN(size>>r.IntN(7))
		p, used := a.Must(n), 1+r.IntN(n)
		copy(p.Bytes()[:n], bytes.Repeat([]byte{byte(i)}, n))
		held <- filled{p.Retain(), p.Bytes()[:used], byte(i)}
		if p.Keep(used); i%100 == 0 {
			a.Trim()
		}
	}
	a.Close()
	close(held)
	releasers.Wait()
}

func TestSmallPagesShareABufferAndKeepFreesWhatIsNotUsed(t *testing.T) {
	a, _, _ := newArena(t, 1, 0)
	first := a.Get(size)
	if a.Get(1) != nil {
		t.Fatal("a full arena gave a page")
	}
	first.Retain().Keep(unit + 1)
	pages := []*Page{first}
	for p := a.Get(1); p != nil; p = a.Get(1) {
		pages = append(pages, p)
	}
	if len(pages) != units-1 || a.Held() != 1 {
		t.Errorf("%d pages lie in %d buffers", len(pages), a.Held())
	}
	if release(pages...); a.Held() != 0 {
		t.Errorf("%d buffers are still held", a.Held())
	}
}

func TestScatteredSmallPagesDoNotKeepOutALargeOne(t *testing.T) {
	a, _, _ := newArena(t, 2, 0)
	var all, stay []*Page
	for range 2 * units {
		all = append(all, a.Get(1))
	}
	for i, p := range all {
		if i%16 == 0 {
			stay = append(stay, p)
		} else {
			p.Release()
		}
	}
	whole := a.Get(size)
	if whole == nil || len(whole.Bytes()) != size || a.Get(size) != nil {
		t.Error("there should be room for one whole buffer's worth, and not for two")
	}
	release(append(stay, whole)...)
}

func TestWhatMustPutsOnTheHeapCountsAgainstTheArena(t *testing.T) {
	a, _, _ := newArena(t, 1, 0)
	pooled, over := a.Must(size), a.Must(size)
	if pooled.Release(); a.Get(1) != nil {
		t.Error("an arena that is overdrawn gave a page")
	}
	over.Release()
	p := a.Get(size)
	if p == nil {
		t.Error("an empty arena gave no page")
	}
	p.Release()
}

func TestAReleaseSignalsOnceAfterAwait(t *testing.T) {
	a, _, ready := newArena(t, 1, 0)
	for i, awaited := range []bool{false, true, false} {
		p := a.Get(1)
		if awaited {
			a.Await()
		}
		if p.Release(); len(ready) > 0 != awaited {
			t.Errorf("release %d signals: %v", i, !awaited)
		} else if awaited {
			<-ready
		}
	}
}

func TestBuffersGoBackWhenIdleOrWithTheirLastPageAfterClose(t *testing.T) {
	a, pool, _ := newArena(t, 2, 0)
	kept, idle := a.Get(size), a.Get(size)
	idle.Release()
	for i, step := range []struct {
		do    func()
		inUse int
	}{{a.Trim, 2}, {a.Trim, 1}, {a.Close, 1}, {kept.Release, 0}} {
		if step.do(); pool.Stats().InUse != step.inUse {
			t.Fatalf("after step %d the pool has %+v, want %d in use", i, pool.Stats(), step.inUse)
		}
	}
}

func TestLargeRecordsKeepToTheBudgetUnlessAllowedBeyond(t *testing.T) {
	a, _, _ := newArena(t, 1, 3*size)
	within := a.Large(2*size, true)
	if a.Overdrawn() > 0 || a.Large(2*size, false) != nil {
		t.Fatal("the budget has room for exactly one")
	}
	back := 0
	beyond := a.Given(make([]byte, 2*size), true, func() { back++ })
	if a.Overdrawn() == 0 || a.budget.Used() != 4*size || beyond.Lend() {
		t.Errorf("%d bytes are used, or the record beyond the budget is unnoticed or lent", a.budget.Used())
	}
	if release(within, beyond.Retain()); back != 0 {
		t.Error("a given record went back while it was in use")
	}
	if beyond.Release(); back != 1 {
		t.Errorf("a given record went back %d times", back)
	}
}

func TestConsumersBorrowAtMostHalfOfAProducersMemory(t *testing.T) {
	a, _, _ := newArena(t, 4, 0)
	p := a.Get(size)
	for i, want := range []bool{true, true, false} {
		if p.Lend() != want {
			t.Fatalf("loan %d is made: %v", i, !want)
		}
	}
	if p.Return(); !p.Lend() {
		t.Fatal("a loan that was returned still counts")
	}
	p.Return()
	p.Return()
	p.Release()
}

func TestAHeapPageWastesAtMostAQuarter(t *testing.T) {
	sizes := map[int]int{}
	for bits := minClassBits; bits <= maxClassBits; bits++ {
		for eighths := 4; eighths <= 8; eighths++ {
			for _, n := range []int{eighths<<(bits-3) - 1, eighths << (bits - 3), min(eighths<<(bits-3)+1, 1<<maxClassBits)} {
				index, got := class(n)
				if old, ok := sizes[index]; ok && old != got || index >= len(classes) || got < n || got > max(n+n/4, 1<<minClassBits) {
					t.Fatalf("%d bytes get class %d of %d bytes", n, index, got)
				}
				sizes[index] = got
			}
		}
	}
}

func TestAPageUsedAfterItsReleasePanics(t *testing.T) {
	for name, use := range map[string]func(*Page){"released": (*Page).Release, "retained": func(p *Page) { p.Retain() }} {
		t.Run(name, func(t *testing.T) {
			a, _, _ := newArena(t, 1, 0)
			p := a.Get(1)
			p.Release()
			defer func() {
				if recover() == nil {
					t.Error("it did not panic")
				}
			}()
			use(p)
		})
	}
}
