package main

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"sync"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport"
)

// Each record is one record batch, as a message of Arrow's IPC format: four bytes of marker,
// four with the header's length, the header, and the columns. Both ends know the schema.
const (
	batchRows  = 4096
	prefixSize = 8
	maxHeader  = 256
)

var schema = arrow.NewSchema([]arrow.Field{
	{Name: "key", Type: arrow.PrimitiveTypes.Int64},
	{Name: "value", Type: arrow.PrimitiveTypes.Int64},
}, nil)

// encodedSize returns the most that so many rows take, when spread over some channels.
func encodedSize(rows, channels int) int { return rows*rowBytes + (rows/batchRows+channels)*maxHeader }

var messages = sync.Pool{New: func() any { return new(bytes.Buffer) }}

// A writer partitions rows by their keys, and sends them in batches.
type writer struct {
	out      *transport.Output
	builders []*array.RecordBuilder // by channel
}

func newWriter(out *transport.Output) *writer {
	w := &writer{out: out}
	for range out.Consumers() {
		w.builders = append(w.builders, array.NewRecordBuilder(memory.DefaultAllocator, schema))
	}
	return w
}

func (w *writer) write(r row) error {
	channel := int(uint64(r.key) * 0x9e3779b97f4a7c15 >> 32 % uint64(len(w.builders)))
	b := w.builders[channel]
	b.Field(0).(*array.Int64Builder).Append(r.key)
	b.Field(1).(*array.Int64Builder).Append(r.value)
	if b.Field(0).Len() < batchRows {
		return nil
	}
	return w.flush(channel)
}

func (w *writer) flush(channel int) error {
	batch := w.builders[channel].NewRecordBatch()
	defer batch.Release()
	if batch.NumRows() == 0 {
		return nil
	}
	payload, err := ipc.GetRecordBatchPayload(batch)
	if err != nil {
		return err
	}
	defer payload.Release()
	message := messages.Get().(*bytes.Buffer)
	message.Reset()
	if _, err := payload.WritePayload(message); err != nil {
		return err
	}
	// The socket, or a consumer on this node, reads the message where it is.
	return w.out.Give(channel, message.Bytes(), func() { messages.Put(message) })
}

func (w *writer) finish(ctx context.Context) error {
	for channel := range w.builders {
		if err := w.flush(channel); err != nil {
			return err
		}
	}
	return w.out.Finish(ctx)
}

// each calls f for every row of an input.
func each(in *transport.Input, f func(row) error) error {
	for in.Next() {
		if err := decode(in.Record(), f); err != nil {
			return err
		}
	}
	return in.Err()
}

// batchFrom returns a copy of one producer's next rows, or none at its end.
func batchFrom(in *transport.Input, producer int) (rows []row, err error) {
	if in.NextFrom(producer) {
		err = decode(in.Record(), func(r row) error {
			rows = append(rows, r)
			return nil
		})
	} else if !errors.Is(in.Err(), transport.ErrProducerEnded) {
		err = in.Err()
	}
	return rows, err
}

// decode calls f for each row of a record. The columns of a large one are read in place.
func decode(record []byte, f func(row) error) error {
	if len(record) <= buffer.DefaultSize {
		record = bytes.Clone(record) // only a record that is larger than a buffer arrives aligned
	}
	if len(record) < prefixSize || int(binary.LittleEndian.Uint32(record[4:])) > len(record)-prefixSize {
		return errors.New("a record is not an Arrow message")
	}
	body := prefixSize + binary.LittleEndian.Uint32(record[4:])
	reader, err := ipc.NewReaderFromMessageReader(&stream{
		ipc.NewMessage(schemaHeader, memory.NewBufferBytes(nil)),
		ipc.NewMessage(memory.NewBufferBytes(record[prefixSize:body]), memory.NewBufferBytes(record[body:])),
	})
	if err != nil {
		return err
	}
	defer reader.Release()
	batch, err := reader.Read()
	if err != nil {
		return err
	}
	values := batch.Column(1).(*array.Int64).Int64Values()
	for i, key := range batch.Column(0).(*array.Int64).Int64Values() {
		if err := f(row{key, values[i]}); err != nil {
			return err
		}
	}
	return nil
}

var schemaHeader = func() *memory.Buffer {
	payload := ipc.GetSchemaPayload(schema, memory.DefaultAllocator)
	return payload.Meta()
}()

// A stream is an [ipc.MessageReader] of messages in memory. Arrow's own would copy them.
type stream []*ipc.Message

func (s *stream) Message() (m *ipc.Message, _ error) {
	if len(*s) == 0 {
		return nil, io.EOF
	}
	m, *s = (*s)[0], (*s)[1:]
	return m, nil
}

func (*stream) Retain()  {}
func (*stream) Release() {}
