package sorter

import (
	"bytes"
	"encoding/binary"
	"math"
)

const (
	// minRead is the least that is worth reading from a run at once.
	minRead = 8 << 10
	// maxRead keeps the buffers of a few runs within the processor's cache.
	maxRead = 256 << 10
)

func (r run) need() int { return max(r.largest, minRead) }

// fanIn returns how many of the first runs can be merged in so much memory. It
// is at least two, if there are two.
func fanIn(runs []run, memory int) int {
	for i, r := range runs {
		memory -= r.need()
		if memory < 0 && i >= 2 {
			return i
		}
	}
	return len(runs)
}

// A cursor is at one entry of a run.
type cursor struct {
	high, low uint64 // the first 16 bytes of the key, padded with zeros
	key       []byte
	entry     []byte // nil once the run has ended
	record    int    // where that starts in entry

	buf, unread []byte
	run         run // what is not yet in buf
}

func (c *cursor) next(f *runFile) error {
	key, record, end := parseEntry(c.unread)
	if end == 0 {
		kept := copy(c.buf, c.unread)
		n := int(min(int64(len(c.buf)-kept), c.run.end-c.run.start))
		if kept+n == 0 {
			c.high, c.low, c.entry = math.MaxUint64, math.MaxUint64, nil
			return nil
		}
		if _, err := f.f.ReadAt(c.buf[kept:kept+n], c.run.start); err != nil {
			return f.blame(err)
		}
		c.unread, c.run.start = c.buf[:kept+n], c.run.start+int64(n)
		key, record, end = parseEntry(c.unread)
		if end == 0 {
			return f.blame(errMalformed)
		}
	}
	c.key, c.entry, c.record, c.unread = c.unread[key:record], c.unread[:end], record, c.unread[end:]
	head := c.key
	if len(head) < 16 {
		var padded [16]byte
		copy(padded[:], head)
		head = padded[:]
	}
	c.high, c.low = binary.BigEndian.Uint64(head), binary.BigEndian.Uint64(head[8:])
	return nil
}

// A tournament finds the cursor with the least key. Each inner node of its tree
// holds the loser of the match there, so a new entry plays once at each level.
type tournament struct {
	cursors []cursor
	losers  []int // node n has the children 2n and 2n+1, and the cursors follow the last
}

// beats reports whether cursor i comes before j. Of equal keys, the earlier run's does.
func (t *tournament) beats(i, j int) bool {
	a, b := &t.cursors[i], &t.cursors[j]
	switch {
	case a.high != b.high:
		return a.high < b.high
	case a.low != b.low:
		return a.low < b.low
	case a.entry == nil || b.entry == nil:
		return b.entry == nil
	}
	order := bytes.Compare(a.key, b.key)
	return order < 0 || order == 0 && i < j
}

// play fills in the tree below a node, and returns the winner there.
func (t *tournament) play(node int) int {
	if node >= len(t.cursors) {
		return node - len(t.cursors)
	}
	winner, loser := t.play(2*node), t.play(2*node+1)
	if t.beats(loser, winner) {
		winner, loser = loser, winner
	}
	t.losers[node] = loser
	return winner
}

// replay returns the winner once the last one has moved on.
func (t *tournament) replay(winner int) int {
	for node := (winner + len(t.cursors)) / 2; node > 0; node /= 2 {
		if t.beats(t.losers[node], winner) {
			t.losers[node], winner = winner, t.losers[node]
		}
	}
	return winner
}

// merge writes the entries of runs in order.
func merge(f *runFile, runs []run, memory []byte, w *pieceWriter) error {
	spare := len(memory)
	for _, r := range runs {
		spare -= r.need()
	}
	t := tournament{make([]cursor, len(runs)), make([]int, len(runs))}
	for i, r := range runs {
		c, size := &t.cursors[i], r.need()+min(max(spare, 0)/len(runs), maxRead)
		c.run = r
		if size > len(memory) {
			c.buf = make([]byte, size) // for one of two runs whose entries are larger than the memory
		} else {
			c.buf, memory = memory[:size], memory[size:]
		}
		if err := c.next(f); err != nil {
			return err
		}
	}
	for winner := t.play(1); ; winner = t.replay(winner) {
		c := &t.cursors[winner]
		if c.entry == nil {
			return w.flush()
		}
		if err := w.add(c.entry, c.key, c.record); err != nil {
			return err
		}
		if err := c.next(f); err != nil {
			return err
		}
	}
}
