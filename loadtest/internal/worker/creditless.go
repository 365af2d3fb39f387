package worker

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"sync"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/watermark"
)

// The creditless stack is the design that credit replaced. All channels share a
// connection, the sender is gated by a watermark, and the receiver stops reading
// the socket when its pool is empty, so that TCP pushes back on everyone.
//
// A frame is one buffer: its channel and its length, and then prefixed records.
const frameHeader = 8

type frame struct {
	*buffer.Buffer
	size int
}

func runCreditless(ctx context.Context, j *Job) error {
	conns, err := connect(ctx, j, 1)
	if err != nil {
		return err
	}
	pool := buffer.NewPool(int64(j.Memory), 0)
	share, err := pool.Open(pool.Stats().Total)
	if err != nil {
		return err
	}
	if err := j.Begin(); err != nil {
		return err
	}
	if len(j.Sinks) > 0 {
		return receiveCreditless(ctx, j.Sinks, conns[0], share)
	}
	gate, err := watermark.New(0, 0)
	if err != nil {
		return err
	}
	out := &outbox{gate: gate, frames: make(chan frame, share.Limit())}
	out.opened.L = &out.mu
	var producers []func() error
	for _, s := range j.Sources {
		producers = append(producers, func() error { return out.fill(ctx, s, share) })
	}
	return Together(func() error { return out.drain(conns[0]) }, func() error {
		if err := Together(producers...); err != nil {
			return err
		}
		close(out.frames)
		return nil
	})
}

// An outbox queues all producers' frames for one connection.
type outbox struct {
	frames chan frame // has room for the whole pool

	mu     sync.Mutex // guards the rest
	opened sync.Cond
	gate   *watermark.Gate
	unsent int
}

func (o *outbox) fill(ctx context.Context, s *Source, share *buffer.Share) error {
	var f frame
	flush := func() error {
		if f.Buffer == nil {
			return nil
		}
		binary.LittleEndian.PutUint32(f.Bytes(), uint32(s.Subtask))
		binary.LittleEndian.PutUint32(f.Bytes()[4:], uint32(f.size))
		o.mu.Lock()
		defer o.mu.Unlock()
		for !o.gate.Open() {
			o.opened.Wait()
		}
		o.unsent += f.size
		o.gate.Update(o.unsent)
		o.frames <- f
		f = frame{}
		return nil
	}
	return s.Run(Writer{Flush: flush, Write: func(record []byte) (err error) {
		if f.Buffer != nil && f.size+prefixSize+len(record) > len(f.Bytes()) {
			err = flush()
		}
		if f.Buffer == nil && err == nil {
			f.Buffer, err = share.Get(ctx)
			f.size = frameHeader
		}
		if err != nil {
			return err
		}
		room := f.Bytes()[f.size:]
		binary.LittleEndian.PutUint32(room, uint32(len(record)))
		f.size += prefixSize + copy(room[prefixSize:], record)
		return nil
	}})
}

func (o *outbox) drain(c net.Conn) error {
	for f := range o.frames {
		if _, err := c.Write(f.Bytes()[:f.size]); err != nil {
			return err
		}
		f.Release()
		o.mu.Lock()
		if o.unsent -= f.size; o.gate.Update(o.unsent) {
			o.opened.Broadcast()
		}
		o.mu.Unlock()
	}
	return closeWrite(c)
}

func receiveCreditless(ctx context.Context, sinks []*Sink, c net.Conn, share *buffer.Share) error {
	queues := make([]chan frame, len(sinks))
	var tasks []func() error
	for i, s := range sinks {
		queues[i] = make(chan frame, share.Limit())
		tasks = append(tasks, func() error {
			for f := range queues[i] {
				for b := f.Bytes()[frameHeader:f.size]; len(b) > 0; {
					end := prefixSize + int(binary.LittleEndian.Uint32(b))
					s.Take(b[prefixSize:end])
					b = b[end:]
				}
				f.Release()
			}
			return nil
		})
	}
	return Together(append(tasks, func() error {
		for _, q := range queues {
			defer close(q)
		}
		for {
			b, err := share.Get(ctx) // here one full channel stops them all
			if err != nil {
				return err
			}
			room := b.Bytes()
			if _, err := io.ReadFull(c, room[:frameHeader]); err != nil {
				return ignoreEOF(err)
			}
			channel, size := int(binary.LittleEndian.Uint32(room)), int(binary.LittleEndian.Uint32(room[4:]))
			if channel >= len(queues) || size < frameHeader || size > len(room) {
				return fmt.Errorf("a frame of %d bytes on channel %d", size, channel)
			}
			if _, err := io.ReadFull(c, room[frameHeader:size]); err != nil {
				return err
			}
			queues[channel] <- frame{b, size}
		}
	})...)
}
