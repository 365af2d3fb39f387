package stream

import "github.com/shuffled/shuffled/transport/internal/memory"

// A read has room for between so many bytes, beyond what the driver had taken. The most is what
// stays in a core's cache until it has been checked and dealt.
const (
	leastRead = 64 << 10
	mostRead  = 512 << 10
)

// A partial is the start of a frame whose rest has yet to arrive. It is all that a connection
// keeps between reads.
type partial struct {
	data []byte
	page *memory.Page
}

// land puts a read behind the partial frame. It returns both together, a reference to their page,
// and the size of the read.
func (p *partial) land(slabs *memory.Slabs, first []byte, more func([]byte) int) (data []byte, page *memory.Page, fresh int) {
	least := len(first)
	if more != nil {
		least += leastRead
	}
	slab, start := slabs.Borrow(p.data, p.page, least)
	p.drop()
	free := slab.Free()
	fresh = copy(free, first)
	if more != nil {
		fresh += more(free[fresh:min(len(free), fresh+mostRead)])
	}
	data, page = slab.Return(start, fresh)
	return data, page, fresh
}

// keep holds on to what is left of a read.
func (p *partial) keep(rest []byte, page *memory.Page) {
	switch {
	case len(rest) == 0:
	case page.IsSlab():
		p.data, p.page = rest, page.Retain()
	default:
		p.data, p.page = memory.Copy(rest)
	}
}

func (p *partial) drop() {
	p.page.Release()
	*p = partial{}
}
