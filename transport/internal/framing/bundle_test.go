package framing

import (
	"bytes"
	"encoding/binary"
	"testing"
)

func TestABundleHoldsNoMoreThanItsHeadsCanSay(t *testing.T) {
	for _, c := range []struct{ buffer, size, records int }{
		{100, 96, 1}, {100, 97, 0}, {100, 0, 25}, {1 << 20, 1<<16 - 4, 1}, {1 << 20, 1<<16 - 3, 0}, {1 << 20, 0, 1 << 14},
	} {
		for _, reserves := range []bool{false, true} {
			chunk, buf := newChunk(c.buffer)
			record := bytes.Repeat([]byte{7}, c.size)
			chunk.ResetBundle(buf)
			chunk.Allow(1 << 30)
			for slot := uint16(0); chunk.Fits(c.size); slot++ {
				chunk.table.Ways[2].Slot = slot + 1
				if reserves {
					chunk.Keep(c.size, copy(chunk.Reserve(c.size), record), slot)
				} else if !chunk.Append(record) {
					t.Fatalf("%+v: a record that fits is refused", c)
				}
			}
			var want []byte
			for slot := range uint16(c.records) {
				want = append(append(want, byte(c.size), byte(c.size>>8), byte(slot), byte(slot>>8)), record...)
			}
			beyond := chunk.Append(record)
			if m := chunk.Committed(); beyond || m.Records() != c.records || !bytes.Equal(buf[:m.Offset()], want) {
				t.Errorf("%+v, reserving: %v: it has %d records in %d bytes", c, reserves, m.Records(), m.Offset())
			}
		}
	}
}

func TestAHeadIsALengthAndThenASlot(t *testing.T) {
	if size, slot := Head([]byte{9, 0x02, 0x81, 0xFF, 0x0F}, 1); size != 0x8102 || slot != 0x0FFF {
		t.Errorf("it is read as %#x bytes for slot %#x", size, slot)
	}
}

func TestAPlaceReachesTheEndOfTheLargestSlab(t *testing.T) {
	pages, slab := make([][]byte, MaxPages), make([]byte, 4<<20)
	for _, c := range []struct{ page, offset, size int }{{0, 0, 1}, {MaxPages - 1, len(slab) - 0xFFFF, 0xFFFF}, {1, len(slab) - 1, 1}} {
		pages[c.page] = slab
		p := NewPlace(c.page, c.offset, c.size, 0xFFFF)
		if got := p.In(pages); p.Page() != c.page || p.Tag() != 0xFFFF || &got[0] != &slab[c.offset] || len(got) != c.size || cap(got) != c.size {
			t.Errorf("%+v becomes %d bytes at %d of page %d", c, cap(got), p.Offset(), p.Page())
		}
	}
}

func TestTheShortCutsToARecordsSizeAgreeWithItsVarint(t *testing.T) {
	for n := range MaxBundle {
		if want := n + len(binary.AppendUvarint(nil, uint64(n))); Size(n) != want || int(RunSize(n)) != want {
			t.Fatalf("%d bytes take %d or %d, want %d", n, Size(n), RunSize(n), want)
		}
	}
	for shift := range 31 {
		if n := 1 << shift; prefixSize(n) != shift/7+1 {
			t.Errorf("the length %d takes %d bytes", n, prefixSize(n))
		}
	}
}
