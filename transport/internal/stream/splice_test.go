package stream

import (
	"bytes"
	"slices"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
)

// A splicing socket can give the kernel pages.
type splicing struct{ *rig }

func (splicing) Splices() bool { return true }

// connectSplicing returns a connection that is ready for data.
func connectSplicing(t *testing.T) *Conn {
	if !memory.CanExpose() {
		t.Skip("this system does not splice")
	}
	r := newRig(t)
	c := r.connect()
	c.socket = splicing{r}
	send(c, wire.Ack{}.Frame(0))
	r.ack(c, 0)
	return c
}

// data returns a frame of trunk 1, which is all ones.
func data(size int, spliceable bool) Entry {
	payload, page := memory.Copy(bytes.Repeat([]byte{1}, size))
	return Entry{Frame: wire.Frame{Kind: wire.KindData, ID: 1, Size: uint32(size), Count: 1, Payload: payload}, Page: page, Spliceable: spliceable}
}

func (c *Conn) do(f func(*work.List)) {
	w := c.link.table.clock.Begin()
	f(w)
	w.Finish()
}

// encode puts frames in the log, and returns the batch that they make.
func (c *Conn) encode(entries ...Entry) (batch [][]byte, spliced bool) {
	c.do(func(w *work.List) { c.link.Send(w, entries, len(entries), Patience{}) })
	c.Collect()
	return c.Encode()
}

func TestABatchIsSplicedIfItIsLargeAndMostOfItCanBe(t *testing.T) {
	compressed := data(1<<10, false)
	compressed.Frame.Codec = uint8(codec.S2)
	for name, b := range map[string]struct {
		entries []Entry
		want    bool
	}{
		"large enough":      {[]Entry{data(32<<10, true), data(32<<10, true)}, true},
		"too small":         {[]Entry{data(32<<10, true), data(32<<10-1, true)}, false},
		"a fifth cannot be": {[]Entry{data(64<<10, true), data(16<<10-wire.HeaderSize, false)}, true},
		"more cannot be":    {[]Entry{data(64<<10, true), data(16<<10, false)}, false},
		"some is packed":    {[]Entry{data(64<<10, true), compressed}, false},
	} {
		c := connectSplicing(t)
		batch, spliced := c.encode(b.entries...)
		if spliced != b.want {
			t.Errorf("%s: spliced: %v", name, spliced)
		}
		for _, e := range b.entries {
			referred := slices.ContainsFunc(batch, func(s []byte) bool { return &s[0] == &e.Frame.Payload[0] })
			if spliced && referred != e.Spliceable {
				t.Errorf("%s: a payload is spliceable: %v, and the kernel is given it: %v", name, e.Spliceable, referred)
			}
		}
	}
}

func TestWhatIsLetGoOfUnacknowledgedIsExposed(t *testing.T) {
	disowned, usual := map[*byte]bool{}, memory.Disown
	memory.Disown = func(b []byte) { disowned[&b[0]] = true }
	defer func() { memory.Disown = usual }()
	end := func(c *Conn) {
		c.link.user = deaf{c.link.user}
		c.do(func(w *work.List) { c.link.End(w, errReplaced) })
	}
	acknowledge := func(c *Conn) { send(c, wire.Ack{Received: 1}.Frame(0)) }
	for name, b := range map[string]struct {
		whileWriting, then func(*Conn)
		payload, head      bool
	}{
		"acknowledged":             {then: acknowledge},
		"acknowledged, then ended": {then: func(c *Conn) { acknowledge(c); end(c) }},
		"acknowledged at once":     {whileWriting: acknowledge, then: end},
		"ended":                    {then: end, payload: true, head: true},
		"ended meanwhile":          {whileWriting: end, payload: true, head: true},
		"given up":                 {then: func(c *Conn) { c.link.Unpin(1) }, payload: true},
		"given up meanwhile":       {whileWriting: func(c *Conn) { c.link.Unpin(1) }, payload: true},
		"another trunk given up":   {then: func(c *Conn) { c.link.Unpin(2) }},
		"cut, so still in the log": {then: func(c *Conn) { c.Closed(errReplaced) }, head: true},
		"acknowledged after a cut": {then: func(c *Conn) { acknowledge(c.socket.(splicing).connect()) }, payload: true, head: true},
	} {
		clear(disowned)
		c, e := connectSplicing(t), data(64<<10, true)
		batch, _ := c.encode(e)
		head, sent := batch[0], bytes.Join(batch, nil)
		if b.whileWriting != nil {
			b.whileWriting(c)
			if len(disowned) > 0 || !bytes.Equal(bytes.Join(batch, nil), sent) {
				t.Errorf("%s: the batch changes while it is being written", name)
			}
		}
		c.Written(0)
		if b.then != nil {
			b.then(c)
		}
		if payload, head := disowned[&e.Frame.Payload[0]], disowned[&head[0]]; payload != b.payload || head != b.head {
			t.Errorf("%s: the payload is exposed: %v, and the head: %v", name, payload, head)
		}
	}
}

// A deaf user takes any news.
type deaf struct{ User }

func (deaf) Hear(*work.List, News) {}

func TestAHeadIsKeptUntilItsLastFrameIsAcknowledged(t *testing.T) {
	c := connectSplicing(t)
	for range 2 {
		c.encode(data(32<<10, true), data(32<<10, true))
		c.Written(0)
	}
	for received, want := range []int{2, 2, 1, 1, 0} {
		send(c, wire.Ack{Received: uint64(received)}.Frame(0))
		if c.heads.Len() != want {
			t.Errorf("with %d of 4 frames acknowledged, %d heads are kept", received, c.heads.Len())
		}
	}
}
