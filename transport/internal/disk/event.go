package disk

import (
	"encoding/binary"
	"slices"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An event is stored as its type, its flags, its value and its data. A barrier that changes the
// producers, which is never kept, has their number and their route before its data.
const eventHeader, changeSize = 10, 16

const (
	isGated = 1 << iota
	hasChange
)

func encodeEvent(e *wire.Event) []byte {
	data := make([]byte, eventHeader, eventHeader+len(e.Data))
	data[0] = byte(e.Type)
	if e.Gated {
		data[1] |= isGated
	}
	binary.LittleEndian.PutUint64(data[2:], uint64(e.Value))
	if e.Producers != 0 {
		data[1] |= hasChange
		data = binary.LittleEndian.AppendUint64(data, uint64(e.Producers))
		data = binary.LittleEndian.AppendUint64(data, e.Route)
	}
	return append(data, e.Data...)
}

func decodeEvent(data []byte) *wire.Event {
	if len(data) < eventHeader {
		return nil
	}
	flags, rest := data[1], data[eventHeader:]
	e := &wire.Event{Type: wire.EventType(data[0]), Gated: flags&isGated != 0, Value: int64(binary.LittleEndian.Uint64(data[2:]))}
	if flags&hasChange != 0 {
		if len(rest) < changeSize {
			return nil
		}
		e.Producers, e.Route = int(binary.LittleEndian.Uint64(rest)), binary.LittleEndian.Uint64(rest[8:])
		rest = rest[changeSize:]
	}
	if len(rest) > wire.MaxEvent {
		return nil
	}
	e.Data = slices.Clone(rest)
	return e
}
