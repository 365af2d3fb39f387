package memory

import (
	"bytes"
	"io"
	"os"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/shuffled/shuffled/buffer"
)

func arenaOf(t *testing.T, bufferSize int) *Arena {
	share, err := buffer.NewPool(int64(bufferSize), bufferSize).Open(1)
	if err != nil {
		t.Fatal(err)
	}
	return NewArena(share, bufferSize, &Budget{Limit: 1 << 20}, nil)
}

func needSplicing(t *testing.T) {
	if systemPage > MinSpliced || !CanExpose() {
		t.Skip("this system's pages are too large, or locked")
	}
}

func TestOnlyOurOwnWholePagesAreSpliceable(t *testing.T) {
	needSplicing(t)
	const size = 32 << 10
	trimmed := func(n int) *Page {
		p := arenaOf(t, size).Get(size).Retain()
		p.Keep(n)
		return p
	}
	behind := func(n int) *Page {
		a := arenaOf(t, size)
		a.Get(n)
		return a.Get(MinSpliced)
	}
	for name, c := range map[string]struct {
		page *Page
		want bool
	}{
		"the collector's":            {nil, false},
		"a buffer":                   {arenaOf(t, size).Get(size), true},
		"a buffer of an odd size":    {arenaOf(t, 3*size).Get(3 * size), false},
		"trimmed to what is spliced": {trimmed(MinSpliced + 1), true},
		"trimmed to less":            {trimmed(100), false},
		"behind a whole page":        {behind(MinSpliced), true},
		"behind a small page":        {behind(100), false},
		"a given record":             {arenaOf(t, size).Given(make([]byte, 2*size), false, func() {}), false},
	} {
		if got := c.page.Spliceable(); got != c.want {
			t.Errorf("%s: spliceable: %v", name, got)
		}
	}
}

func TestTheKernelKeepsWhatAnExposedPageHeld(t *testing.T) {
	needSplicing(t)
	const size = 32 << 10
	for _, exposed := range []bool{true, false} {
		r, w, err := os.Pipe()
		if err != nil {
			t.Fatal(err)
		}
		a, ours := arenaOf(t, size), bytes.Repeat([]byte("ours"), size/4)
		p := a.Get(size)
		copy(p.Bytes(), ours)
		iovec := unix.Iovec{Base: &p.Bytes()[0]}
		iovec.SetLen(size)
		if n, err := unix.Vmsplice(int(w.Fd()), []unix.Iovec{iovec}, unix.SPLICE_F_NONBLOCK); n != size {
			t.Skipf("this system splices %d bytes: %v", n, err)
		}
		w.Close()
		if exposed {
			p.Expose()
		}
		p.Release()
		copy(a.Get(size).Bytes(), bytes.Repeat([]byte("else"), size/4))
		got, _ := io.ReadAll(r)
		r.Close()
		if bytes.Equal(got, ours) != exposed {
			t.Errorf("exposed: %v, and the kernel reads %.8q", exposed, got)
		}
	}
}

// Where the system's pages are large, one of ours may be only a part of one.
func TestDisowningLeavesTheNeighboursAlone(t *testing.T) {
	needSplicing(t)
	for _, c := range []struct{ from, to, wholePages int }{
		{0, systemPage / 4, 0}, {1, 100, 0}, {0, systemPage + 1, 1}, {1, 2 * systemPage, 1}, {systemPage, 3 * systemPage, 2},
	} {
		all := Loose(64 << 10).Bytes()
		copy(all, bytes.Repeat([]byte{1}, len(all)))
		disown(all[c.from:c.to])
		inside, anywhere := bytes.Count(all[c.from:c.to], []byte{0}), bytes.Count(all, []byte{0})
		if inside != c.wholePages*systemPage || anywhere != inside {
			t.Errorf("disowning from %d to %d replaces %d bytes there, and %d elsewhere", c.from, c.to, inside, anywhere-inside)
		}
	}
}
