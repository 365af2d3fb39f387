package stream

import "github.com/shuffled/shuffled/transport/internal/memory"

// A driver that splices gives the kernel references to a batch's pages, and the kernel reads them
// whenever it likes: on loopback, not before the peer does. So those pages must not change until
// the peer has acknowledged their frames. The log sees to that for payloads. Headers and small
// frames are copied to a page of their own, a head, which is kept as long. A page that has to be
// let go of sooner is exposed, which leaves the kernel with the old memory.

const (
	// leastSpliced is the least batch for which splicing's second system call pays.
	leastSpliced = 64 << 10
	// headUnit is a multiple of the system's page, and of what the heap aligns.
	headUnit = 16 << 10
)

// A head is the page with all that a batch did not refer to.
type head struct {
	page *memory.Page
	upTo uint64 // it is free once so many frames are acknowledged
}

// A splice is the writer's plan for its batch.
type splice struct {
	planned bool
	head    head
}

// planSplice decides whether the frames of the log that have just joined the batch are spliced.
// It does if most of their bytes can be, and the rest are then copied to the head.
func (c *Conn) planSplice(from int) {
	l := c.link
	if c.compresses || !c.socket.Splices() {
		return
	}
	var can, cannot int
	for i := from; i < l.written; i++ {
		if e := l.entries.At(i); e.Spliceable {
			can += len(e.Frame.Payload)
		} else {
			cannot += e.Frame.Weight()
		}
	}
	if can < max(leastSpliced, 4*cannot) {
		return
	}
	c.splice = splice{planned: true, head: head{upTo: l.acked + uint64(l.written)}}
	batch := c.batch[len(c.batch)-(l.written-from):]
	for i := range batch {
		batch[i].spliced = batch[i].Spliceable
		l.entries.At(from + i).spliced = batch[i].spliced
	}
}

// expose comes before a page is let go of, or sent again, without an acknowledgement.
func (e *Entry) expose() {
	if e.spliced {
		e.spliced = false
		e.Page.Expose()
	}
}

// fix moves the encoder's own bytes to the head, if the batch is to be spliced.
func (s *splice) fix(own []byte) (_ []byte, spliced bool) {
	if !s.planned {
		return own, false
	}
	s.head.page = memory.Loose((len(own) + headUnit - 1) / headUnit * headUnit)
	fixed := s.head.page.Bytes()
	return fixed[:copy(fixed, own)], s.head.page.Spliceable()
}

// endSplice keeps the head of a batch that has been written.
func (c *Conn) endSplice() {
	if c.splice.head.page != nil {
		c.heads.Push(c.splice.head)
	}
	c.splice = splice{}
	if c.link.conn == c {
		c.acknowledged(c.link.acked)
	} else {
		c.abandon()
	}
}

// acknowledged frees the heads of the batches that the peer has received.
func (c *Conn) acknowledged(frames uint64) {
	for c.heads.Len() > 0 && c.heads.Front().upTo <= frames {
		c.heads.Pop().page.Release()
	}
}

// abandon lets go of the heads of a connection that is over.
func (c *Conn) abandon() {
	for c.heads.Len() > 0 {
		page := c.heads.Pop().page
		page.Expose()
		page.Release()
	}
}
