package worker

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
)

const (
	// rawChunk is what raw TCP writes and reads at a time; larger is no faster.
	rawChunk = 256 << 10
	// defaultBuffer, for bufio, matches the size of shuffled's buffers.
	defaultBuffer = 32 << 10
	prefixSize    = 4
)

// connect makes n connections from the producers' node to the consumers', and
// returns this node's ends, in the same order on both.
func connect(ctx context.Context, j *Job, n int) ([]net.Conn, error) {
	conns := make([]net.Conn, n)
	if len(j.Sources) > 0 {
		peers, err := j.Meet("")
		if err != nil {
			return nil, err
		}
		to := j.Consumers.Nodes()[0]
		for i := range conns {
			if conns[i], err = new(net.Dialer).DialContext(ctx, "tcp", peers[to]); err != nil {
				return nil, err
			}
			if j.TLSConfig != nil {
				config := j.TLSConfig.Clone()
				config.ServerName = to
				conns[i] = tls.Client(conns[i], config)
			}
			// A proxy may pass connections on in another order.
			if err := binary.Write(conns[i], binary.LittleEndian, uint32(i)); err != nil {
				return nil, err
			}
		}
		return conns, nil
	}

	l, err := net.Listen("tcp", j.ListenAddr())
	if err != nil {
		return nil, err
	}
	defer l.Close()
	if _, err := j.Meet(l.Addr().String()); err != nil {
		return nil, err
	}
	for range conns {
		c, err := l.Accept()
		if err != nil {
			return nil, err
		}
		if j.TLSConfig != nil {
			c = tls.Server(c, j.TLSConfig)
		}
		var i uint32
		if err := binary.Read(c, binary.LittleEndian, &i); err != nil {
			return nil, err
		}
		if uint64(i) >= uint64(n) || conns[i] != nil {
			return nil, fmt.Errorf("%v connected, and is no producer of this run", c.RemoteAddr())
		}
		conns[i] = c
	}
	return conns, nil
}

// Stream returns a stack that gives each producer a TCP connection of its own to
// its consumer, with no flow control but TCP's.
func Stream(send func(*Source, io.Writer) error, receive func(*Sink, io.Reader) error) Stack {
	return func(ctx context.Context, j *Job) error {
		conns, err := connect(ctx, j, j.Producers.Count())
		if err != nil {
			return err
		}
		var tasks []func() error
		for i, s := range j.Sources {
			tasks = append(tasks, func() error {
				if err := send(s, conns[i]); err != nil {
					return err
				}
				return closeWrite(conns[i])
			})
		}
		for i, s := range j.Sinks {
			tasks = append(tasks, func() error { return receive(s, conns[i]) })
		}
		if err := j.Begin(); err != nil {
			return err
		}
		return Together(tasks...)
	}
}

// closeWrite ends a stream. Close would reset the connection, and so lose data,
// if anything that the other end sent were unread, such as a TLS ticket.
func closeWrite(c net.Conn) error { return c.(interface{ CloseWrite() error }).CloseWrite() }

// rawBuffer returns room for a whole number of records.
func rawBuffer(size int) []byte { return make([]byte, max(rawChunk/size, 1)*size) }

// sendRaw makes records of one size in place, back to back.
func sendRaw(s *Source, to io.Writer) error {
	chunk, used := rawBuffer(int(s.job.Size)), 0
	flush := func() (err error) {
		if used > 0 {
			_, err = to.Write(chunk[:used])
		}
		used = 0
		return err
	}
	return s.Run(Writer{
		Reserve: func(size int) ([]byte, error) { return chunk[used : used+size], nil },
		Write: func(record []byte) error {
			if used += len(record); used < len(chunk) {
				return nil
			}
			return flush()
		},
		Flush: flush,
	})
}

// receiveRaw reads records in place. None straddles the end of the buffer, so
// nothing is copied.
func receiveRaw(s *Sink, from io.Reader) error {
	size := int(s.job.Size)
	chunk, taken, filled := rawBuffer(size), 0, 0
	for {
		n, err := from.Read(chunk[filled:])
		for filled += n; filled-taken >= size; taken += size {
			s.Take(chunk[taken : taken+size])
		}
		if taken == filled {
			taken, filled = 0, 0
		}
		if err != nil {
			return ignoreEOF(err)
		}
	}
}

func bufioSize(j *Job) int { return int(cmp.Or(j.Buffer, defaultBuffer)) }

// SendBuffered writes length-prefixed records one by one through bufio.
func SendBuffered(s *Source, to io.Writer) error {
	w, prefix := bufio.NewWriterSize(to, bufioSize(s.job)), make([]byte, prefixSize)
	return s.Run(Writer{
		Write: func(record []byte) error {
			binary.LittleEndian.PutUint32(prefix, uint32(len(record)))
			_, _ = w.Write(prefix) // bufio's errors are sticky
			_, err := w.Write(record)
			return err
		},
		Flush: w.Flush,
	})
}

// ReceiveBuffered reads what SendBuffered wrote, in place.
func ReceiveBuffered(s *Sink, from io.Reader) error {
	r := bufio.NewReaderSize(from, max(2*bufioSize(s.job), prefixSize+len(s.job.filler)))
	for {
		b, err := r.Peek(prefixSize)
		if err != nil {
			return ignoreEOF(err)
		}
		end := prefixSize + int(binary.LittleEndian.Uint32(b))
		if b, err = r.Peek(end); err != nil {
			return err
		}
		s.Take(b[prefixSize:])
		_, _ = r.Discard(end) // it has just been peeked at
	}
}

// ignoreEOF takes any end of a stream for its proper end. If it was not, the
// driver finds records missing.
func ignoreEOF(err error) error {
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
