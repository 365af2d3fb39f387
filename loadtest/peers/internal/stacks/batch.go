package stacks

import (
	"encoding/binary"
	"math/bits"
	"sync"

	"google.golang.org/grpc/mem"

	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// A record's prefix has its length in the low bits. The rest may name its consumer.
const (
	prefixSize = 4
	lengthBits = 22
)

// batches recycles batches, so that no peer pays for garbage of our making.
var batches batchPool

// batchPool is also a mem.BufferPool, which lets gRPC return a batch itself.
// It keeps each power of two apart.
type batchPool struct{ free [bits.UintSize]sync.Pool }

func (p *batchPool) Get(length int) *[]byte {
	class := bits.Len(uint(max(length, 1) - 1))
	b, ok := p.free[class].Get().(*[]byte)
	if !ok {
		b = new(make([]byte, 1<<class))
	}
	*b = (*b)[:length]
	return b
}

func (p *batchPool) Put(b *[]byte) { p.free[bits.Len(uint(cap(*b)))-1].Put(b) }

// pack runs a source, and sends a batch when it is full or the source pauses.
func pack(s *worker.Source, size int, send func(*[]byte) error) error {
	batch := batches.Get(size)
	filled := (*batch)[:0]
	flush := func() error {
		if len(filled) == 0 {
			return nil
		}
		*batch = filled
		err := send(batch)
		batch = batches.Get(size)
		filled = (*batch)[:0]
		return err
	}
	return s.Run(worker.Writer{
		Write: func(record []byte) (err error) {
			if len(filled)+prefixSize+len(record) > size {
				err = flush()
			}
			filled = binary.LittleEndian.AppendUint32(filled, uint32(len(record)))
			filled = append(filled, record...)
			return err
		},
		Flush: flush,
	})
}

// splitter finds the records in a stream, however it was cut. It reads them in
// place, and copies only one that straddles two writes.
type splitter struct {
	// whole takes the whole records at the start of b, and returns the rest.
	whole   func(b []byte) []byte
	partial []byte
}

func newSplitter(sink *worker.Sink) *splitter {
	return &splitter{whole: func(b []byte) []byte {
		for end := framedSize(b); end <= len(b); end = framedSize(b) {
			sink.Take(b[prefixSize:end])
			b = b[end:]
		}
		return b
	}}
}

// Write never fails.
func (s *splitter) Write(b []byte) (int, error) {
	n := len(b)
	for len(s.partial) > 0 && len(b) > 0 {
		more := min(framedSize(s.partial)-len(s.partial), len(b))
		s.partial, b = append(s.partial, b[:more]...), b[more:]
		if len(s.whole(s.partial)) == 0 {
			s.partial = s.partial[:0]
		}
	}
	s.partial = append(s.partial, s.whole(b)...)
	return n, nil
}

// drain reads a message of gRPC's, and frees it.
func (s *splitter) drain(message mem.BufferSlice) {
	for _, piece := range message {
		_, _ = s.Write(piece.ReadOnlyData())
	}
	message.Free()
}

// framedSize returns the size of b's first record with its prefix, as far as b tells.
func framedSize(b []byte) int {
	if len(b) < prefixSize {
		return prefixSize
	}
	return prefixSize + int(binary.LittleEndian.Uint32(b)&(1<<lengthBits-1))
}
