package framing

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"testing"
)

// A lone is a table with one chunk, which channel 0 leads to.
type lone struct {
	*Chunk
	table Table
}

func newChunk(size int) (*lone, []byte) {
	chunks, buf := make([]Chunk, 2), make([]byte, size)
	c := &lone{&chunks[1], Table{Ways: []Way{{}, {}, {Chunk: 1}}, Chunks: chunks, MaxRecord: 1 << 30}}
	c.Reset(buf)
	c.Allow(size)
	return c, buf
}

func (c *lone) Append(record []byte) bool { return c.table.Append(0, record) }

func TestEveryLengthIsCopiedWholeAndNothingBeyondIt(t *testing.T) {
	source := make([]byte, 300)
	for i := range source {
		source[i] = byte(i%255 + 1)
	}
	for n := range source {
		c, buf := newChunk(2 * len(source))
		want := make([]byte, len(buf))
		copy(want, append(binary.AppendUvarint(nil, uint64(n)), source[:n]...))
		if !c.Append(source[:n]) || !bytes.Equal(buf, want) {
			t.Fatalf("%d bytes are laid out as %v", n, buf)
		}
	}
}

func TestATableRefusesWhatItHasNoWayFor(t *testing.T) {
	c, _ := newChunk(100)
	c.table.MaxRecord = 3
	for _, r := range []struct{ destination, size int }{{-3, 1}, {-2, 0}, {-1, 1}, {1, 1}, {0, 4}} {
		if c.table.Append(r.destination, make([]byte, r.size)) {
			t.Errorf("it takes %+v", r)
		}
	}
}

func TestARecordFitsExactlyItsSize(t *testing.T) {
	for _, n := range []int{0, 1, 126, 127, 128, 16383, 16384, 1 << 21} {
		record := bytes.Repeat([]byte{'r'}, n)
		if c, _ := newChunk(Size(n) - 1); c.Fits(n) || c.Append(record) || c.Reserve(n) != nil {
			t.Errorf("%d bytes fit in %d", n, Size(n)-1)
		}
		c, buf := newChunk(Size(n))
		if !c.Append(record) || !bytes.Equal(buf, append(binary.AppendUvarint(nil, uint64(n)), record...)) {
			t.Errorf("%d bytes are laid out as %.10q", n, buf)
		}
	}
}

func TestAShortCommitPadsItsLength(t *testing.T) {
	c, buf := newChunk(300)
	n := copy(c.Reserve(200), "abc")
	if c.Append(nil) || c.Reserve(0) != nil {
		t.Fatal("a record gets in during a reservation")
	}
	if c.Committed() != 0 {
		t.Fatal("a record is visible before Keep")
	}
	c.Keep(200, n, 0)
	c.Append([]byte("d"))
	if m := c.Committed(); m.Records() != 2 || string(buf[:m.Offset()]) != "\x83\x00abc\x01d" {
		t.Fatalf("got %d records in %q", m.Records(), buf[:m.Offset()])
	}
	if record, _, ok := Next(buf); !ok || string(record) != "abc" {
		t.Errorf("got %q", record)
	}
}

func TestAChunkTakesOnlyAsManyRecordsAsAllowed(t *testing.T) {
	c, _ := newChunk(100)
	for _, allowed := range []int{2, 0, 3} {
		c.Allow(allowed)
		got := 0
		for c.Append(nil) {
			got++
		}
		if got != allowed {
			t.Errorf("it took %d of %d", got, allowed)
		}
	}
}

func TestAnotherGoroutineSeesOnlyWholeRecords(t *testing.T) {
	const count = 5000
	c, buf := newChunk(count * Size(200))
	go func() {
		for i := range count {
			c.Append(bytes.Repeat([]byte{byte(i)}, i%200))
		}
	}()
	for seen := Mark(0); seen.Records() < count; runtime.Gosched() {
		m := c.Committed()
		data := buf[seen.Offset():m.Offset()]
		if size, records := Cut(data, len(data), count); size != len(data) || records != m.Records()-seen.Records() {
			t.Fatalf("%d bytes hold %d records in %d", len(data), records, size)
		}
		seen = m
	}
}

// FuzzCut holds Cut, with its shortcut for short records, against Next.
func FuzzCut(f *testing.F) {
	f.Add([]byte("\x01a\x00\x83\x00abc\x05cut"), uint16(100), uint16(100))
	f.Add([]byte("\x01a\x01b\x01c"), uint16(5), uint16(1))
	f.Add([]byte("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01"), uint16(100), uint16(100))
	f.Fuzz(func(t *testing.T, data []byte, maxBytes, maxRecords uint16) {
		wantSize, wantRecords := 0, 0
		for rest := data; wantRecords < int(maxRecords); wantRecords++ {
			record, after, ok := Next(rest)
			if !ok || len(data)-len(after) > int(maxBytes) {
				break
			}
			if len(record)+len(after) >= len(rest) || cap(record) != len(record) {
				t.Fatalf("%q splits into %q and %q", rest, record, after)
			}
			rest, wantSize = after, len(data)-len(after)
		}
		if size, records := Cut(data, int(maxBytes), int(maxRecords)); size != wantSize || records != wantRecords {
			t.Fatalf("got %d records in %d bytes, want %d in %d", records, size, wantRecords, wantSize)
		}
	})
}

func BenchmarkAppend(b *testing.B) {
	c, buf := newChunk(32 << 10)
	record := make([]byte, 100)
	b.SetBytes(100)
	for b.Loop() {
		if !c.Append(record) {
			c.Reset(buf)
			c.Allow(len(buf))
		}
	}
}
