package link

import (
	"github.com/valyala/bytebufferpool"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/internal/core/checked"
)

// A block is memory that frames are slices of, with whoever is to hear when it
// comes free. It is a pooled buffer, or room for one record that is larger.
type block struct {
	node *Node
	buf  *buffer.Buffer

	size   int // of a large record
	owners int // of a large record
	large  *bytebufferpool.ByteBuffer

	out    *Output
	keeper *outChan // holds copies for rerouting in it
	in     *Input
}

func (n *Node) newBlock() *block {
	last := len(n.spare) - 1
	if last < 0 {
		return &block{node: n}
	}
	b := n.spare[last]
	n.spare = n.spare[:last]
	return b
}

// pooled returns a buffer of the share, or nil.
func (n *Node) pooled(share *buffer.Share) *block {
	buf := share.TryGet()
	if buf == nil {
		return nil
	}
	b := n.newBlock()
	b.buf = buf
	return b
}

// largeBlock books room for a large record, or returns nil if it is not the
// subtask's first and the node's budget is spent.
func (n *Node) largeBlock(size int, first bool) *block {
	if !first && n.largeBytes+size > n.cfg.LargeBudget {
		return nil
	}
	n.largeBytes += size
	b := n.newBlock()
	b.size, b.owners = size, 1
	return b
}

// bytes returns the block's memory. The first call for a large record may
// allocate, so the subtask that fills it makes that call outside the lock.
func (b *block) bytes() []byte {
	if b.buf != nil {
		return b.buf.Bytes()
	}
	if b.large == nil {
		b.large = b.node.heap.Get()
		if have := cap(b.large.B); have < b.size || have > b.size+b.size/4 {
			b.large.B = make([]byte, b.size)
		}
		b.large.B = b.large.B[:b.size]
	}
	return b.large.B
}

// retain adds an owner. Like release it accepts nil, which stands for memory
// that the garbage collector looks after.
func (b *block) retain() *block {
	switch {
	case b == nil:
	case b.buf != nil:
		b.buf.Retain()
	default:
		b.owners++
	}
	return b
}

func (b *block) release() {
	if b == nil {
		return
	}
	n := b.node
	if b.buf != nil {
		left := b.buf.Release()
		if left == 1 && b.in != nil && b.in.packing == b {
			b.in.packed = 0
		}
		if left > 0 {
			return
		}
	} else {
		if b.owners--; b.owners > 0 {
			return
		}
		n.largeBytes -= b.size
		if b.large != nil {
			if checked.Enabled {
				checked.Poison(b.large.B)
			}
			n.heap.Put(b.large)
		}
	}
	if b.out != nil {
		b.out.freed(b)
	}
	if b.keeper != nil {
		b.keeper.keptFreed()
	}
	*b = block{node: n}
	n.spare = append(n.spare, b)
}
