package stacks

import (
	"encoding/binary"
	"slices"
	"sync"

	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

const prefixSize = 4

// batches recycles batches, so that no peer pays for garbage of our making.
var batches batchPool

// batchPool is also a mem.BufferPool, which lets gRPC return a batch itself.
type batchPool struct{ free sync.Pool }

func (p *batchPool) Get(length int) *[]byte {
	b, ok := p.free.Get().(*[]byte)
	if !ok {
		b = new([]byte)
	}
	*b = slices.Grow((*b)[:0], length)[:length]
	return b
}

func (p *batchPool) Put(b *[]byte) { p.free.Put(b) }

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
	sink    *worker.Sink
	partial []byte
}

func (s *splitter) Write(b []byte) (int, error) {
	n := len(b)
	for len(s.partial) > 0 && len(b) > 0 {
		more := min(framedSize(s.partial)-len(s.partial), len(b))
		s.partial, b = append(s.partial, b[:more]...), b[more:]
		if len(s.partial) == framedSize(s.partial) {
			s.sink.Take(s.partial[prefixSize:])
			s.partial = s.partial[:0]
		}
	}
	for end := framedSize(b); end <= len(b); end = framedSize(b) {
		s.sink.Take(b[prefixSize:end])
		b = b[end:]
	}
	s.partial = append(s.partial, b...)
	return n, nil
}

// framedSize returns the size of b's first record with its prefix, as far as b tells.
func framedSize(b []byte) int {
	if len(b) < prefixSize {
		return prefixSize
	}
	return prefixSize + int(binary.LittleEndian.Uint32(b))
}
