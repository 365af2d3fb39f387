package gateway

import (
	"encoding/binary"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway/link"
)

// writeNote returns a record of the transport, as link.proto describes it, in a buffer of the pool.
func writeNote(note *link.Note, parcels []parcel) *[]byte {
	head := proto.Size(note)
	size := protowire.SizeBytes(head)
	for _, p := range parcels {
		size += p.entry.record.Len() + framing
	}
	buffer := buffers.Get(size)
	// Only text that is not UTF-8 could fail, and a note's is our own.
	data, _ := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(binary.AppendUvarint((*buffer)[:0], uint64(head)), note)
	for _, p := range parcels {
		data = appendRecord(data, p.entry.record.ReadOnlyData(), p.repeat)
	}
	*buffer = data
	return buffer
}

// readNote returns a note, and a copy of the records that follow it. Whatever it cannot read is
// a note of kind UNKNOWN.
func readNote(data []byte) (*link.Note, mem.Buffer) {
	note := new(link.Note)
	head, size := protowire.ConsumeBytes(data)
	if size < 0 || proto.Unmarshal(head, note) != nil || countFields(data[size:]) != len(note.Tickets) && note.Kind == link.Note_GIVE {
		return new(link.Note), nil
	}
	return note, mem.Copy(data[size:], &buffers)
}

// countFields returns how many fields a message has, or -1 if it is malformed.
func countFields(message []byte) (fields int) {
	for ; len(message) > 0; fields++ {
		_, _, size := protowire.ConsumeField(message)
		if size < 0 {
			return -1
		}
		message = message[size:]
	}
	return fields
}

// A shipment is what remains of a GIVE at its consumer's node. Its records are never decoded
// there: any run of them is a ConsumeResponse as it stands.
type shipment struct {
	session *session
	tickets []uint64
	records mem.Buffer
}

// cut takes up to count records off the front, and no more once they cost bytes. It returns the
// cost of each.
func (s *shipment) cut(count, bytes int) (front shipment, costs []int) {
	all, end := s.records, 0
	for len(costs) < min(count, len(s.tickets)) && bytes > 0 {
		_, _, size := protowire.ConsumeField(all.ReadOnlyData()[end:])
		end += size
		bytes -= size + RecordOverhead
		costs = append(costs, size+RecordOverhead)
	}
	front = shipment{s.session, s.tickets[:len(costs)], all.Slice(0, end)}
	s.tickets, s.records = s.tickets[len(costs):], all.Slice(end, all.Len())
	all.Free()
	return front, costs
}
