package gateway

import (
	"encoding/binary"
	"fmt"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protowire"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
)

// The tags of exchange.proto that a node reads and writes itself. Records stay encoded from the
// producer to the consumer, which spares two copies and leaves nothing for the collector.
const (
	exchangeTag = 1<<3 | uint64(protowire.BytesType) // of a ProduceRequest
	recordsTag  = 2<<3 | uint64(protowire.BytesType) // of that, and of a ConsumeResponse

	keyTag         = 1<<3 | uint64(protowire.BytesType)
	valueTag       = 2<<3 | uint64(protowire.BytesType)
	redeliveredTag = 3<<3 | uint64(protowire.VarintType)
)

const (
	// recordSlack bounds what an encoded record has beside its key and its value.
	recordSlack = 64
	// framing bounds what appendRecord adds to that.
	framing = 8
)

var (
	errMalformed = status.Error(codes.InvalidArgument, "the request is no message of exchange.proto")
	errCrowded   = status.Errorf(codes.ResourceExhausted, "a request may hold up to %d records or ranges", MaxBatch)
)

// Cost returns how much of a producer's window a record takes.
func Cost(r *api.Record) int { return len(r.Key) + len(r.Value) + RecordOverhead }

// CheckSize refuses a record that is too large.
func CheckSize(r *api.Record) error {
	if size := len(r.Key) + len(r.Value); size > MaxRecord {
		return fmt.Errorf("its key and value have %d bytes, and the limit is %d", size, MaxRecord)
	}
	return nil
}

// A produceRequest is an api.ProduceRequest whose records are encoded, each in its own buffer.
type produceRequest struct {
	exchange string
	records  []mem.Buffer
}

func (r *produceRequest) decode(data mem.BufferSlice) error {
	reader := data.Reader()
	defer reader.Close()
	for reader.Remaining() > 0 {
		tag, tagErr := binary.ReadUvarint(reader)
		size, sizeErr := binary.ReadUvarint(reader)
		if tagErr != nil || sizeErr != nil || tag != exchangeTag && tag != recordsTag || size > uint64(reader.Remaining()) {
			return errMalformed
		}
		field := buffers.Get(int(size))
		if _, err := io.ReadFull(reader, *field); err != nil {
			return errMalformed
		}
		switch {
		case tag == exchangeTag:
			r.exchange = string(*field)
		case len(r.records) == MaxBatch:
			return errCrowded
		default:
			r.records = append(r.records, mem.NewBuffer(field, &buffers))
		}
	}
	return nil
}

// viewRecord decodes a record into one whose key and value lie in the same bytes.
func viewRecord(encoded []byte, into *api.Record) error {
	into.Key, into.Value, into.Redelivered = nil, nil, false
	for rest := encoded; len(rest) > 0; {
		_, _, size := protowire.ConsumeField(rest)
		if size < 0 {
			return errMalformed
		}
		switch tag, n := protowire.ConsumeVarint(rest); tag {
		case keyTag:
			into.Key, _ = protowire.ConsumeBytes(rest[n:])
		case valueTag:
			into.Value, _ = protowire.ConsumeBytes(rest[n:])
		case redeliveredTag:
			mark, _ := protowire.ConsumeVarint(rest[n:])
			into.Redelivered = mark != 0
		default: // one that some consumer could not read would stop them all
			return errMalformed
		}
		rest = rest[size:]
	}
	if len(encoded) > len(into.Key)+len(into.Value)+recordSlack {
		return errMalformed
	}
	return nil
}

// appendRecord adds an encoded record to a ConsumeResponse. Of two values for a field, the later
// counts, so a repeat is marked by adding to it.
func appendRecord(response, encoded []byte, repeat bool) []byte {
	var mark []byte
	if repeat {
		mark = []byte{byte(redeliveredTag), 1}
	}
	response = protowire.AppendVarint(response, recordsTag)
	response = protowire.AppendVarint(response, uint64(len(encoded)+len(mark)))
	return append(append(response, encoded...), mark...)
}
