package store

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
)

// A Cursor is one channel's position in a log. A copy can be read from again.
type Cursor struct {
	channel int
	at      place // of its next block, or of a region if that is at end
	end     int64 // of its part
	next    int64 // the region after that part's

	records  uint64 // that lie before it
	from     uint64 // so many are passed over, with the events before the last of them
	dropping bool   // the rest of a record that is passed over
}

// Start returns a cursor for a channel that leaves out its first records.
func Start(channel int, records uint64) Cursor { return Cursor{channel: channel, from: records} }

// End returns a cursor beyond all that a channel has or will have.
func End(channel int) Cursor { return Cursor{channel: channel, at: place{segment: math.MaxInt}} }

// Compare orders cursors by where they will read next.
func (c *Cursor) Compare(d *Cursor) int { return c.at.compare(d.at) }

// A Reading is blocks that have been read, the memory that they are in, and the file that they
// came from. It can be used again, for any log, also after Close.
type Reading struct {
	Blocks []Block
	buf    []byte
	events int

	file    File
	log     *Log
	segment int
}

// Close closes the file that was read last.
func (r *Reading) Close() {
	if r.file != nil {
		r.file.Close()
		r.file, r.log = nil, nil
	}
}

func (r *Reading) open(l *Log, segment int) error {
	if r.log == l && r.segment == segment {
		return nil
	}
	r.Close()
	f, err := l.dir.fs.Open(l.file(segment))
	if err == nil {
		r.file, r.log, r.segment = f, l, segment
	}
	return failed(err)
}

// A reading is bounded in blocks too, since each costs its user more than its bytes.
const (
	maxBlocks = 64
	// MaxEvents is the most events in a reading.
	MaxEvents = 16
)

func (r *Reading) full() bool { return len(r.Blocks) >= maxBlocks || r.events >= MaxEvents }

// Read moves the cursor over the channel's next blocks: up to about limit bytes, and at least
// one block unless it reports that it has come to the end of what is written.
func (l *Log) Read(c *Cursor, r *Reading, limit int) (end bool, err error) {
	r.Blocks, r.buf, r.events = r.Blocks[:0], slices.Grow(r.buf[:0], limit), 0
	for room := true; room && !r.full(); {
		if c.at.offset >= c.end {
			found, err := l.seek(c, r)
			if err != nil {
				return false, err
			}
			if !found {
				return true, l.checkEnd(c)
			}
		}
		room, err = l.readBlocks(c, r, limit)
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

func (l *Log) checkEnd(c *Cursor) error {
	if m := l.manifest; m != nil && m.Channels[c.channel].Records != c.records {
		return fault.Errorf(ErrDisk, "%s has %d records for consumer %d, and its manifest says %d",
			l.path, c.records, m.Channels[c.channel].Consumer, m.Channels[c.channel].Records)
	}
	return nil
}

// seek moves the cursor to its channel's next part, and reports whether there is one.
func (l *Log) seek(c *Cursor, r *Reading) (bool, error) {
	var buf [indexEntry]byte
	for {
		at, size := l.region(c.channel, place{c.at.segment, c.next})
		if size == 0 {
			return false, nil
		}
		if err := l.readChecked(r, at, buf[:regionHeader]); err != nil {
			return false, err
		}
		if l.crowded.Load() {
			l.fetchAhead(at)
		}
		length, first, channels := le.Uint64(buf[:]), uint64(le.Uint32(buf[8:])), uint64(le.Uint32(buf[12:]))
		index := regionHeader + indexEntry*channels
		if length < index || length > uint64(size-at.offset) {
			return false, l.damaged(at)
		}
		c.next = at.offset + int64(length)
		c.at, c.end = place{at.segment, c.next}, c.next
		i := uint64(c.channel) - first
		if i >= channels {
			continue
		}
		entry := place{at.segment, at.offset + regionHeader + indexEntry*int64(i)}
		if err := l.readChecked(r, entry, buf[:]); err != nil {
			return false, err
		}
		switch start, size, records := le.Uint64(buf[:]), le.Uint64(buf[8:]), le.Uint64(buf[16:]); {
		case start < index || start > length || size > length-start || records > size:
			return false, l.damaged(entry)
		case c.records+records < c.from:
			c.records, c.dropping = c.records+records, true
		case size > 0:
			c.at.offset = at.offset + int64(start)
			c.end = c.at.offset + int64(size)
			return true, nil
		}
	}
}

// region returns the first region from at on that may have a part for the channel, and the
// size that its segment had then, which is zero if there is none.
func (l *Log) region(channel int, at place) (place, int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i, _ := slices.BinarySearchFunc(l.segments, at.segment, func(s *segment, n int) int { return cmp.Compare(s.number, n) })
	for _, s := range l.segments[i:] {
		if s.number != at.segment {
			at = place{segment: s.number}
		}
		if at.offset < s.size && (s.ends == nil || at.offset < s.ends[channel]) {
			return at, s.size
		}
	}
	return at, 0
}

// readBlocks reads on in the cursor's part, and reports whether the reading has room for more.
func (l *Log) readBlocks(c *Cursor, r *Reading, limit int) (room bool, err error) {
	if len(r.Blocks) == 0 {
		r.buf = r.buf[:0]
	}
	left := c.end - c.at.offset
	if left < blockHeader {
		return false, l.damaged(c.at)
	}
	want := int(min(left, int64(max(limit-len(r.buf), blockHeader))))
	if len(r.Blocks) > 0 && int64(want) < left && len(r.buf) > limit/2 {
		return false, nil // most of it would have to be read again
	}
	data, err := l.readInto(r, c.at, want)
	for err == nil && len(data) >= blockHeader && !r.full() {
		switch size := blockHeader + blockSize(data); {
		case size > blockHeader+MaxBlock || int64(size) > c.end-c.at.offset:
			err = l.damaged(c.at)
		case size <= len(data):
			err = l.take(c, r, data[:blockHeader], data[blockHeader:size:size])
			data = data[size:]
		case len(r.Blocks) > 0:
			return false, nil
		default:
			r.buf = r.buf[:0]
			data, err = l.readInto(r, c.at, size)
		}
	}
	return len(r.Blocks) == 0 || len(r.buf) < limit, err
}

func (l *Log) take(c *Cursor, r *Reading, header, data []byte) error {
	b, ok := parseBlock(header, data)
	if !ok || le.Uint32(header[12:]) != checksum(l.salt, c.at, header[:12], data) {
		return l.damaged(c.at)
	}
	skip := c.from - min(c.records, c.from)
	c.records += uint64(b.Records)
	c.dropping = skip > 0 && skip >= uint64(b.Records) || c.dropping && b.Kind == Piece && b.Offset > 0
	if skip > 0 && !c.dropping {
		size, n := framing.Cut(data, len(data), int(skip))
		if n != int(skip) || size == len(data) {
			return l.damaged(c.at)
		}
		b.Data, b.Records = data[size:], b.Records-n
	}
	c.at.offset += int64(blockHeader + len(data))
	if c.dropping {
		return nil
	}
	r.Blocks = append(r.Blocks, b)
	if b.Kind == Event {
		r.events++
	}
	return nil
}

func (l *Log) readInto(r *Reading, at place, n int) ([]byte, error) {
	start := len(r.buf)
	r.buf = slices.Grow(r.buf, n)[:start+n]
	return r.buf[start:], l.readAt(r, at, r.buf[start:])
}

// readChecked reads something that ends in its checksum.
func (l *Log) readChecked(r *Reading, at place, buf []byte) error {
	if err := l.readAt(r, at, buf); err != nil {
		return err
	}
	if n := len(buf) - 4; le.Uint32(buf[n:]) != checksum(l.salt, at, buf[:n], nil) {
		return l.damaged(at)
	}
	return nil
}

func (l *Log) readAt(r *Reading, at place, buf []byte) error {
	if err := r.open(l, at.segment); err != nil {
		return err
	}
	n, err := r.file.ReadAt(buf, at.offset)
	if errors.Is(err, io.EOF) {
		return fault.Errorf(ErrDisk, "%s is cut short, before byte %d", l.file(at.segment), at.offset+int64(n))
	}
	return failed(err)
}

func (l *Log) damaged(at place) error {
	return fault.Errorf(ErrDisk, "%s is damaged at byte %d", l.file(at.segment), at.offset)
}

// Damaged returns the error for a block, read up to the cursor, that makes no sense to its user.
func (l *Log) Damaged(c *Cursor) error { return l.damaged(c.at) }
