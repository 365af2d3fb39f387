package disk

import (
	"encoding/binary"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An event is stored as its type, whether it is gated, its value and its data.
const eventHeader = 10

func encodeEvent(e *wire.Event) []byte {
	data := make([]byte, eventHeader, eventHeader+len(e.Data))
	data[0] = byte(e.Type)
	if e.Gated {
		data[1] = 1
	}
	binary.LittleEndian.PutUint64(data[2:], uint64(e.Value))
	return append(data, e.Data...)
}

func decodeEvent(data []byte) *wire.Event {
	if len(data) < eventHeader || len(data) > eventHeader+wire.MaxEvent {
		return nil
	}
	return &wire.Event{
		Type: wire.EventType(data[0]), Gated: data[1] != 0,
		Value: int64(binary.LittleEndian.Uint64(data[2:])), Data: slices.Clone(data[eventHeader:]),
	}
}
