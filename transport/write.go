package transport

import (
	"fmt"

	"github.com/shuffled/shuffled/internal/core/framing"
)

// Destinations that can stand where a channel's index does.
const (
	// Any is whichever consumer the output's [Policy] picks. See [Output.SetPolicy].
	Any = -1
	// All is every consumer. They share one copy of the record.
	All = -2
)

// wideOutput is about as many chunks as a processor's own prefetcher can follow.
const wideOutput = 10

// Write sends a copy of the record on a channel, or to [Any] or [All]. It waits
// while the consumer is behind. There is no need to flush: a lone record leaves
// at once, and under load records leave together.
func (o *Output) Write(channel int, record []byte) error {
	if c := o.chunk(channel, len(record)); c != nil && (c.AppendShort(record) || c.Append(record)) {
		c.Publish()
		if len(o.chunks) > wideOutput {
			c.Prefetch()
		}
		if !o.eager.Load() {
			return nil
		}
		return o.flush(channel)
	}
	return o.writeSlowly(channel, record)
}

// WriteBatch writes the records in turn, and returns how many it wrote. It is
// cheaper than as many calls of Write.
func (o *Output) WriteBatch(channel int, records [][]byte) (int, error) {
	var unpublished *framing.Chunk
	for i, record := range records {
		if c := o.chunk(channel, len(record)); c != nil && (c.AppendShort(record) || c.Append(record)) {
			unpublished = c
			continue
		}
		err := o.publish(channel, unpublished)
		if unpublished = nil; err == nil {
			err = o.writeSlowly(channel, record)
		}
		if err != nil {
			return i, err
		}
	}
	return len(records), o.publish(channel, unpublished)
}

// Reserve returns size bytes in the buffer that will be sent, for the caller to
// serialise a record into. The output's next call must be [Output.Commit].
func (o *Output) Reserve(channel, size int) ([]byte, error) {
	if c := o.chunk(channel, size); c != nil && !o.reserved.open {
		if space := c.Reserve(size); space != nil {
			o.reserved = reservation{true, channel, size, c}
			return space, nil
		}
	}
	return o.reserveSlowly(channel, size)
}

// Commit sends the first size bytes of what Reserve returned as a record. The
// caller must not touch them again.
func (o *Output) Commit(size int) error {
	r := o.reserved
	if !r.open || uint(size) > uint(r.size) {
		return o.id.wrap(invalid("Commit of %d bytes follows no Reserve of as many", size))
	}
	o.reserved.open = false
	if r.chunk == nil {
		return o.id.wrap(o.core.CommitBare(r.channel, size))
	}
	r.chunk.Keep(r.size, size)
	return o.publish(r.channel, r.chunk)
}

// A reservation is the space between Reserve and Commit.
type reservation struct {
	open          bool
	channel, size int
	chunk         *framing.Chunk // nil if the record fits none
}

func (r *reservation) none() error {
	if r.open {
		return invalid("Reserve has not been followed by Commit")
	}
	return nil
}

// chunk returns where a record may go without asking the protocol, or nil.
func (o *Output) chunk(channel, size int) *framing.Chunk {
	if i := uint(channel - All); i < uint(len(o.chunks)) && uint(size) <= uint(o.maxRecord) {
		return o.chunks[i]
	}
	return nil
}

func (o *Output) publish(channel int, c *framing.Chunk) error {
	if c == nil {
		return nil
	}
	if c.Publish(); o.eager.Load() {
		return o.flush(channel)
	}
	return nil
}

func (o *Output) flush(channel int) error { return o.id.wrap(o.core.Flush(channel)) }

func (o *Output) writeSlowly(channel int, record []byte) error {
	space, err := o.reserveSlowly(channel, len(record))
	if err != nil {
		return err
	}
	return o.Commit(copy(space, record))
}

func (o *Output) reserveSlowly(channel, size int) ([]byte, error) {
	err := o.reserved.none()
	switch {
	case size < 0:
		err = invalid("a record cannot have %d bytes", size)
	case size > o.maxRecord:
		err = fmt.Errorf("%w: a record of %d bytes is over the limit of %d", ErrTooLarge, size, o.maxRecord)
	}
	if err != nil {
		return nil, o.id.wrap(err)
	}
	for {
		var (
			space []byte
			c     *framing.Chunk
		)
		if framing.Size(size) > o.node.bufferSize {
			space, err = o.core.ReserveBare(channel, size)
		} else if err = o.core.Prepare(channel, size); err == nil {
			c = o.chunks[channel-All]
			space = c.Reserve(size)
		}
		if err == nil {
			o.reserved = reservation{true, channel, size, c}
			return space, nil
		}
		if !o.wait(err) {
			return nil, o.id.wrap(err)
		}
	}
}
