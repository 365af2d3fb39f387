package disk

import (
	"encoding/binary"
	"slices"
	"time"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// An event is stored as its type, its flags, its value and its data. A barrier that spills may
// have more before its data, which none that is kept has: the number and the route of the producers if it
// changes them, or else when it is due to overtake.
const eventHeader, changeSize, dueSize = 10, 16, 8

const (
	isGated = 1 << iota
	hasChange
	overtakes
)

func encodeEvent(e *wire.Event) []byte {
	data := make([]byte, eventHeader, eventHeader+len(e.Data))
	data[0] = byte(e.Type)
	if e.Gated {
		data[1] |= isGated
	}
	binary.LittleEndian.PutUint64(data[2:], uint64(e.Value))
	switch {
	case e.Overtakes:
		data[1] |= overtakes
		data = binary.LittleEndian.AppendUint64(data, uint64(e.Due))
	case e.Producers != 0:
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
	switch {
	case flags&overtakes != 0 && len(rest) >= dueSize:
		e.Overtakes, e.Due = true, time.Duration(binary.LittleEndian.Uint64(rest))
		rest = rest[dueSize:]
	case flags&hasChange != 0 && len(rest) >= changeSize:
		e.Producers, e.Route = int(binary.LittleEndian.Uint64(rest)), binary.LittleEndian.Uint64(rest[8:])
		rest = rest[changeSize:]
	case flags&(overtakes|hasChange) != 0:
		return nil
	}
	if len(rest) > wire.MaxEvent {
		return nil
	}
	e.Data = slices.Clone(rest)
	return e
}
