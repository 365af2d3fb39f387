package link_test

import (
	"slices"
	"testing"

	"github.com/shuffled/shuffled/internal/core/wire"
	"github.com/shuffled/shuffled/internal/testkit/sim"
)

// In an intruder's script a byte from 128 up stands for a larger number.
const (
	n1024 = 143
	n2048 = 159
	huge  = 224
)

func frame(kind wire.Kind, flags, channel, exchange byte, args ...byte) []byte {
	return append(append([]byte{byte(kind), flags, channel}, append(args, make([]byte, 8-len(args))...)...), exchange)
}

func data(flags, channel, size, count, codec, filling byte) []byte {
	return []byte{byte(wire.KindData), flags, channel, size, count, codec, filling}
}

// FuzzFrames feeds a node frames from a peer that has passed the handshake. The
// seeds lead into each state, so that the fuzzer starts from there.
func FuzzFrames(f *testing.F) {
	const fragment = byte(wire.FlagFragment)
	read, write := []byte{sim.MoveRead}, []byte{sim.MoveWrite, n1024, sim.MoveWrite, n2048}
	opened := slices.Concat(frame(wire.KindAck, 0, 0, 0),
		frame(wire.KindOpen, 0, 1, 1, 0), frame(wire.KindOpen, 0, 2, 1, 1), frame(wire.KindOpen, 0, 3, 2),
		frame(wire.KindOpen, 0, 4, 2, 1), frame(wire.KindOpen, 0, 5, 3),
		frame(wire.KindCredit, 0, 1, 0, 0, huge, huge, n1024, 8), frame(wire.KindCredit, 0, 2, 0, 0, huge, huge, n1024, 8))
	for _, moves := range [][][]byte{
		{},
		{data(0, 1, 5, 1, 0, 4), data(0, 3, 5, 1, 0, 4), read, frame(wire.KindEnd, 0, 1, 0, 1), frame(wire.KindEnd, 0, 2, 0), frame(wire.KindEnd, 0, 3, 0, 1), read},
		{data(0, 1, 5, 1, 0, 4), {sim.MoveRepeat, 200}},
		{data(0, 3, 5, 1, 0, 9), data(0, 1, 5, 1, 1, 9), read},
		{frame(wire.KindBacklog, 0, 3, 0, n1024, huge), data(fragment, 3, n1024, n2048, 0, 1), read, data(fragment, 3, n1024, n2048, 0, 1), read},
		{data(fragment, 3, 100, n2048, 0, 1), read, frame(wire.KindCancel, 0, 3, 0), frame(wire.KindCancel, 0, 5, 0), read},
		{frame(wire.KindEvent, 1, 1, 0, 1, 1), frame(wire.KindEvent, 1, 2, 0, 1, 1), frame(wire.KindEvent, 0, 3, 0, 1, 7), read, {sim.MoveRepeat, 200}},
		{frame(wire.KindDeclare, 0, 3, 1), frame(wire.KindDeclare, 0, 4, 2), frame(wire.KindReturn, 0, 1, 0), {sim.MoveWait, 150}, read},
		{write, frame(wire.KindRecall, 0, 1, 0), frame(wire.KindLeave, 0, 2, 0), frame(wire.KindDone, 0, 2, 0), write},
		{write, frame(wire.KindRefuse, 0, 2, 0), frame(wire.KindCredit, 0, 3, 0, 0, huge, huge, n1024, 8), frame(wire.KindAck, 1, 0, 0, 3)},
		{write, {sim.MoveRaw, 3, 6, 0, 0, sim.MoveReconnect, 0}, frame(wire.KindAck, 0, 0, 0, 2), {sim.MoveReconnect, 1}},
		{frame(wire.KindEnd, 0, 5, 0), frame(wire.KindGoodbye, 0, 0, 0), read},
	} {
		f.Add(slices.Concat(opened, slices.Concat(moves...)))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		if err := sim.Intrude(script, inside); err != nil {
			t.Fatal(err)
		}
	})
}
