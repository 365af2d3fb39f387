package transport

import (
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/framing"
)

// Destinations that can stand where a channel's index does.
const (
	// Any is whichever consumer the output's [Policy] picks. See [Output.SetPolicy].
	Any = -1
	// All is every consumer. They share one copy of the record.
	All = -2
)

// Write sends a copy of the record on a channel, or to [Any] or [All]. It waits
// while the consumer is behind. There is no need to flush: a lone record leaves
// at once, and under load records leave together.
func (o *Output) Write(channel int, record []byte) error {
	if !o.table.Append(channel, record) {
		return o.writeSlowly(channel, record)
	}
	return o.published(channel)
}

// Give is Write without the copy, for a record that is larger than a buffer. It is sent from
// the caller's memory, and a consumer on this node reads it there, unless the output has
// a [Storage] or the node's budget for large records is spent. The caller must not change
// it until free has been called, on a goroutine of its own; that happens once, unless Give
// returns an error. A smaller record is copied, and free is called at once.
func (o *Output) Give(channel int, record []byte, free func()) error {
	if len(record) <= o.node.bufferSize {
		err := o.Write(channel, record)
		if err == nil {
			free()
		}
		return err
	}
	if err := o.check(len(record)); err != nil {
		return o.id.wrap(err)
	}
	for {
		if again, err := o.wait(o.core.Give(channel, record, func() { go free() })); !again {
			return o.id.wrap(err)
		}
	}
}

// WriteBatch writes the records in turn, and returns how many it wrote. It is
// cheaper than as many calls of Write.
func (o *Output) WriteBatch(channel int, records [][]byte) (int, error) {
	appended := false // since the last flush
	for i, record := range records {
		if o.table.Append(channel, record) {
			appended = true
			continue
		}
		var err error
		if appended {
			appended = false
			err = o.published(channel)
		}
		if err == nil {
			err = o.writeSlowly(channel, record)
		}
		if err != nil {
			return i, err
		}
	}
	if appended {
		return len(records), o.published(channel)
	}
	return len(records), nil
}

// Reserve returns size bytes in the buffer that will be sent, for the caller to
// serialise a record into. The output's next call must be [Output.Commit]
// or [Output.Discard].
func (o *Output) Reserve(channel, size int) ([]byte, error) {
	if c, slot := o.table.Find(channel, size); c != nil && !o.reserved.open {
		if bytes := c.Reserve(size); bytes != nil {
			o.reserved = space{true, slot, channel, size, c}
			return bytes, nil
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
		return o.id.wrap(o.core.Commit(r.channel, size))
	}
	r.chunk.Keep(r.size, size, r.slot)
	return o.published(r.channel)
}

// Discard gives up what Reserve returned, if anything, and sends no record.
func (o *Output) Discard() {
	switch r := o.reserved; {
	case !r.open:
	case r.chunk == nil:
		o.core.Discard()
	default:
		r.chunk.Abandon()
	}
	o.reserved.open = false
}

// A space is what lies between Reserve and Commit.
type space struct {
	open          bool
	slot          uint16
	channel, size int
	chunk         *framing.Chunk // nil if the record fits none
}

func (r *space) none() error {
	if r.open {
		return invalid("Reserve has not been followed by Commit")
	}
	return nil
}

// published follows a record that has been appended to a chunk.
func (o *Output) published(channel int) error {
	if o.table.Eager.Load() {
		return o.flush(channel)
	}
	return nil
}

func (o *Output) flush(channel int) error { return o.id.wrap(o.core.Flush(channel)) }

func (o *Output) writeSlowly(channel int, record []byte) error {
	bytes, err := o.reserveSlowly(channel, len(record))
	if err != nil {
		return err
	}
	return o.Commit(copy(bytes, record))
}

func (o *Output) check(size int) error {
	switch {
	case size < 0:
		return invalid("a record cannot have %d bytes", size)
	case size > o.node.maxRecord:
		return fmt.Errorf("%w: a record of %d bytes is over the limit of %d", ErrTooLarge, size, o.node.maxRecord)
	}
	return o.reserved.none()
}

func (o *Output) reserveSlowly(channel, size int) ([]byte, error) {
	if err := o.check(size); err != nil {
		return nil, o.id.wrap(err)
	}
	for {
		bytes, err := o.core.Prepare(channel, size)
		if err == nil {
			r := space{open: true, channel: channel, size: size}
			if bytes == nil {
				r.chunk, r.slot = o.table.Find(channel, size)
				bytes = r.chunk.Reserve(size)
			}
			o.reserved = r
			return bytes, nil
		}
		if again, err := o.wait(err); !again {
			return nil, o.id.wrap(err)
		}
	}
}
