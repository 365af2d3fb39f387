package store

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"hash/crc32"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/transport/internal/fault"
)

// A Log is one output's records. One goroutine may write it, with one file open, while others
// read it. After an error from Append or Seal it is good only for Close.
type Log struct {
	dir  *Dir
	path string
	salt uint32
	used atomic.Int64 // of the quota

	// The writer's.
	made  bool // its folder
	next  int  // segment
	keeps *kept

	// If it is a kept output, opened to be read.
	manifest *Manifest
	crowded  atomic.Bool // most of it is being read

	mu       sync.Mutex
	segments []*segment // by number
	fetched  place      // the disk has been asked for what lies before
	out      File       // the last segment, unless the writer has taken it
}

// A segment is a file of whole regions.
type segment struct {
	number int
	size   int64
	// ends has where each channel's last part ends, until that has been read. It is nil in
	// a kept output.
	ends map[int]int64
	busy bool // it is being appended to
}

func (l *Log) file(segment int) string { return segmentPath(l.path, segment) }

func segmentPath(folder string, n int) string {
	return filepath.Join(folder, fmt.Sprintf("%06d.seg", n))
}

// Used returns the bytes in the log's files, and those that are about to be. It does not wait.
func (l *Log) Used() int64 { return l.used.Load() }

// Reserve takes quota for a region, and reports whether there was enough. It does not wait.
func (l *Log) Reserve(size int64) bool {
	ok := l.dir.reserve(size)
	if ok {
		l.used.Add(size)
	}
	return ok
}

// OverQuota returns the error for a log that cannot have the quota that it needs.
func (l *Log) OverQuota() error {
	return fault.Errorf(ErrQuota, "%s cannot grow, with %d of the node's %d bytes in use", l.path, l.dir.Used(), l.dir.limit)
}

// Stride returns the size at which a segment is ended. Quota comes back a segment at a time,
// so regions should be no larger.
func (l *Log) Stride() int64 {
	if l.dir.limit > 0 {
		return min(l.dir.limit/8+1, maxSegment)
	}
	return maxSegment
}

// makeFolder comes before each new file, since a cleaner may have removed folders that were empty.
func (l *Log) makeFolder() error {
	l.made = true
	if err := l.dir.work.ensure(); err != nil {
		return err
	}
	return l.dir.fs.MkdirAll(l.path)
}

// Append writes a region that has been reserved. Its parts are in order of channel.
func (l *Log) Append(parts []Part) error {
	s, f, err := l.lastSegment()
	if err != nil {
		return failed(err)
	}
	err = l.write(f, place{s.number, s.size}, parts)
	if l.keeps != nil {
		startWriteback(f)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.out, s.busy = f, false
	if err != nil {
		return failed(err)
	}
	s.size += int64(regionHeader + indexEntry*span(parts))
	for i := range parts {
		size, records := parts[i].size()
		s.size += size
		if l.keeps != nil {
			l.keeps.manifest.Channels[parts[i].Channel].Records += uint64(records)
		} else {
			s.ends[parts[i].Channel] = s.size
		}
	}
	return nil
}

// lastSegment takes the segment to append to.
func (l *Log) lastSegment() (s *segment, f File, err error) {
	l.mu.Lock()
	f, l.out = l.out, nil
	if f != nil {
		s = l.segments[len(l.segments)-1]
		s.busy = s.size < l.Stride()
	}
	room := s != nil && s.busy
	l.mu.Unlock()
	switch {
	case room:
		return s, f, nil
	case f != nil:
		err = f.Close()
	}
	if err == nil {
		err = l.makeFolder()
	}
	if err == nil {
		f, err = l.dir.fs.Create(l.file(l.next))
	}
	if err != nil {
		return nil, nil, err
	}
	s = &segment{number: l.next, busy: true}
	if l.keeps == nil {
		s.ends = map[int]int64{}
	}
	l.next++
	l.mu.Lock()
	defer l.mu.Unlock()
	l.segments = append(l.segments, s)
	return s, f, nil
}

var writers = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 256<<10) }}

func (l *Log) write(f File, at place, parts []Part) error {
	w := writers.Get().(*bufio.Writer)
	defer writers.Put(w)
	w.Reset(f)
	head := make([]byte, 0, indexEntry)
	put := func(head []byte, blocks []Block) { // the writer remembers an error
		sum := checksum(l.salt, at, head, nil)
		for i := range blocks {
			sum = crc32.Update(sum, castagnoli, blocks[i].Data)
		}
		_, _ = w.Write(le.AppendUint32(head, sum))
		at.offset += int64(len(head) + 4)
		for i := range blocks {
			_, _ = w.Write(blocks[i].Data)
			at.offset += int64(len(blocks[i].Data))
		}
	}
	first, channels := parts[0].Channel, span(parts)
	put(le.AppendUint32(le.AppendUint32(le.AppendUint64(head, uint64(Size(parts))), uint32(first)), uint32(channels)), nil)
	start := int64(regionHeader + indexEntry*channels)
	for channel, rest := first, parts; len(rest) > 0; channel++ {
		var size, records int64
		if rest[0].Channel == channel {
			size, records = rest[0].size()
			rest = rest[1:]
		}
		put(le.AppendUint64(le.AppendUint64(le.AppendUint64(head, uint64(start)), uint64(size)), uint64(records)), nil)
		start += size
	}
	for _, p := range parts {
		for rest := p.Blocks; len(rest) > 0; {
			joined := firstBlock(rest)
			put(appendHeader(head, joined), joined)
			rest = rest[len(joined):]
		}
	}
	return w.Flush()
}

// Free says that what lies before the cursor will not be read again, and deletes the segments
// that no channel needs. It belongs to the one reader of a log that is not kept.
func (l *Log) Free(c Cursor) (err error) {
	var spent []*segment
	var out File
	l.mu.Lock()
	for i := 0; i < len(l.segments) && l.segments[i].ends != nil && l.segments[i].number <= c.at.segment; i++ {
		s := l.segments[i]
		if s.number < c.at.segment || s.ends[c.channel] <= c.at.offset {
			delete(s.ends, c.channel)
		}
		if len(s.ends) == 0 && !s.busy {
			spent = append(spent, s)
			if i == len(l.segments)-1 {
				out, l.out = l.out, nil
			}
			l.segments = slices.Delete(l.segments, i, i+1)
			i--
		}
	}
	l.mu.Unlock()
	if out != nil {
		err = out.Close()
	}
	for _, s := range spent {
		err = cmp.Or(err, l.dir.fs.RemoveAll(l.file(s.number)))
		l.used.Add(-s.size)
		l.dir.used.Add(-s.size)
	}
	return failed(err)
}

// Close removes the files of a log that was being written, unless it has been published.
func (l *Log) Close() (err error) {
	defer l.dir.logs.Done()
	if l.out != nil {
		err = l.out.Close()
	}
	if l.made {
		err = errors.Join(err, l.dir.discard(l.path))
	}
	l.dir.used.Add(-l.used.Swap(0))
	if l.keeps != nil {
		l.dir.abandon(l.keeps)
	}
	return failed(err)
}
