package buffer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"

	"pgregory.net/rapid"

	"github.com/shuffled/shuffled/internal/checked"
)

const size = 1 << 10

func open(t *testing.T, p *Pool, minimum int) *Share {
	t.Helper()
	s, err := p.Open(minimum)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func takeAll(s *Share) (all []*Buffer) {
	for b := s.TryGet(); b != nil; b = s.TryGet() {
		all = append(all, b)
	}
	return all
}

func TestAPoolAllocatesOnlyWhatHasBeenInUseAtOnce(t *testing.T) {
	p := NewPool(64<<20, 0)
	s := open(t, p, 2)
	s.Reserve(100)
	for range 10 {
		s.TryGet().Release()
	}
	if got := p.Stats(); got.Size != DefaultSize || got.Total != 2048 || got.Allocated != 1 || got.InUse != 0 {
		t.Errorf("got %+v", got)
	}
}

func TestWhatIsLentIsSharedAnewAsSharesComeAndGo(t *testing.T) {
	p := NewPool(44*size, size)
	first := open(t, p, 4)
	held := takeAll(first)
	if len(held) != 4+30 {
		t.Fatalf("a lone share got %d buffers", len(held))
	}
	second := open(t, p, 8)
	if got := len(takeAll(second)); got != 8 || first.Limit() != 4+12 {
		t.Fatalf("the newcomer got %d, and the first may hold %d", got, first.Limit())
	}
	for _, b := range held {
		b.Release()
	}
	if a, b := len(takeAll(first)), len(takeAll(second)); a != 4+12 || b != 12 {
		t.Errorf("they then got %d and %d more", a, b)
	}
}

func TestARefusalNamesASizeThatWorks(t *testing.T) {
	p := NewPool(5*size, size)
	open(t, p, 3)
	if _, err := p.Open(3); !errors.Is(err, ErrMemory) || !strings.Contains(err.Error(), "at least 6 KiB") {
		t.Fatalf("got %v", err)
	}
	p = NewPool(6*size, size)
	open(t, p, 3)
	open(t, p, 3)
}

func TestGetWaitsForAReleaseTheContextOrClose(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := open(t, NewPool(size, size), 1)
		held := s.TryGet()
		held.Retain()
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		wait := func(ctx context.Context, want error, steps ...func()) {
			got := make(chan error, 1)
			go func() {
				_, err := s.Get(ctx)
				got <- err
			}()
			for _, step := range steps {
				if synctest.Wait(); len(got) > 0 {
					t.Fatalf("Get returned %v too early", <-got)
				}
				step()
			}
			if err := <-got; !errors.Is(err, want) {
				t.Fatalf("got %v, want %v", err, want)
			}
		}
		release := func() { held.Release() }
		wait(ctx, nil, release, release)
		wait(ctx, context.Canceled, cancel)
		wait(t.Context(), ErrClosed, s.Close)
	})
}

func TestMisuseOfABufferPanics(t *testing.T) {
	for word, c := range map[string]struct {
		misuse      func(*Share, *Buffer, []byte)
		needsChecks bool
	}{
		"released twice":   {func(_ *Share, b *Buffer, _ []byte) { b.Release() }, false},
		"retained after":   {func(_ *Share, b *Buffer, _ []byte) { b.Retain() }, false},
		"used after":       {func(_ *Share, b *Buffer, _ []byte) { b.Bytes() }, true},
		"written to after": {func(s *Share, _ *Buffer, stale []byte) { stale[size-1] = 0; s.TryGet() }, true},
	} {
		t.Run(word, func(t *testing.T) {
			if c.needsChecks && !checked.Enabled {
				t.Skip("needs the race detector or the build tag shuffled_checked")
			}
			s := open(t, NewPool(size, size), 1)
			b := s.TryGet()
			stale := b.Bytes()
			b.Release()
			defer func() {
				if got := fmt.Sprint(recover()); !strings.Contains(got, word) {
					t.Errorf("the panic is %q", got)
				}
			}()
			c.misuse(s, b, stale)
		})
	}
}

func TestMinimumsAndReservationsAreKeptWithinTheBound(t *testing.T) {
	type account struct {
		*Share
		minimum, promised int
	}
	rapid.Check(t, func(t *rapid.T) {
		total := rapid.IntRange(1, 40).Draw(t, "total")
		p := NewPool(int64(total), 1)
		var (
			shares []*account
			held   []*Buffer
		)
		reserved := rapid.IntRange(0, total).Draw(t, "reserved")
		reservation, err := p.Reserve(context.Background(), reserved)
		if err != nil {
			t.Fatal(err)
		}
		expired, cancel := context.WithCancel(context.Background())
		cancel()
		pick := func(t *rapid.T, n int) int {
			if n == 0 {
				t.Skip()
			}
			return rapid.IntRange(0, n-1).Draw(t, "which")
		}
		t.Repeat(map[string]func(*rapid.T){
			"open": func(t *rapid.T) {
				minimum := rapid.IntRange(1, 5).Draw(t, "minimum")
				if s, err := p.Open(minimum); err == nil {
					shares = append(shares, &account{Share: s, minimum: minimum})
				}
			},
			"open reserved": func(t *rapid.T) {
				minimum := rapid.IntRange(1, 5).Draw(t, "minimum")
				if s, err := reservation.Open(expired, minimum); err == nil {
					shares = append(shares, &account{Share: s, minimum: minimum})
				}
			},
			"close reservation": func(*rapid.T) { reservation.Close() },
			"close": func(t *rapid.T) {
				i := pick(t, len(shares))
				shares[i].Close()
				shares = slices.Delete(shares, i, i+1)
			},
			"reserve": func(t *rapid.T) {
				a := shares[pick(t, len(shares))]
				a.promised = a.Reserve(rapid.IntRange(0, 20).Draw(t, "count"))
			},
			"take": func(t *rapid.T) {
				a := shares[pick(t, len(shares))]
				held = append(held, takeAll(a.Share)...)
				if a.Held() < max(a.minimum, a.promised) {
					t.Fatalf("a share got %d, with a minimum of %d and %d reserved", a.Held(), a.minimum, a.promised)
				}
				a.promised = 0
			},
			"release": func(t *rapid.T) {
				i := pick(t, len(held))
				held[i].Release()
				held = slices.Delete(held, i, i+1)
			},
			"": func(t *rapid.T) {
				if s := p.Stats(); s.InUse != len(held) || s.Allocated > total || s.Guaranteed+s.Borrowed > total {
					t.Fatalf("%d are held of %+v", len(held), s)
				}
			},
		})
		for _, a := range shares {
			a.Close()
		}
		for _, b := range held {
			b.Release()
		}
		if !reservation.closed && reservation.left != reserved {
			t.Fatalf("a reservation of %d has %d left", reserved, reservation.left)
		}
		reservation.Close()
		if s := p.Stats(); s.InUse+s.Guaranteed+s.Borrowed != 0 {
			t.Fatalf("the pool is not whole: %+v", s)
		}
	})
}

func TestGoroutinesNeverShareABuffer(t *testing.T) {
	s := open(t, NewPool(2*size, size), 2)
	var workers sync.WaitGroup
	for id := range byte(8) {
		workers.Go(func() {
			for range 500 {
				b, err := s.Get(t.Context())
				if err != nil {
					t.Error(err)
					return
				}
				if b.Bytes()[0] = id; b.Bytes()[0] != id || s.Held() > 2 {
					t.Error("a buffer has two users")
				}
				b.Release()
			}
		})
	}
	workers.Wait()
}
