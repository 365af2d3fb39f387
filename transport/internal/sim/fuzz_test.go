package sim

import (
	"slices"
	"testing"

	"github.com/shuffled/shuffled/transport/internal/wire"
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

// FuzzVersion1 feeds a node frames from a peer that has passed the handshake. The
// seeds lead into each state, so that the fuzzer starts from there.
func FuzzVersion1(f *testing.F) {
	const fragment = byte(wire.FlagFragment)
	read, write := []byte{MoveRead}, []byte{MoveWrite, n1024, MoveWrite, n2048}
	opened := slices.Concat(frame(wire.KindAck, 0, 0, 0),
		frame(wire.KindOpen, 0, 1, 1, 0), frame(wire.KindOpen, 0, 2, 1, 1), frame(wire.KindOpen, 0, 3, 2),
		frame(wire.KindOpen, 0, 4, 2, 1), frame(wire.KindOpen, 0, 5, 3),
		frame(wire.KindCredit, 0, 1, 0, 0, huge, huge, n1024, 8), frame(wire.KindCredit, 0, 2, 0, 0, huge, huge, n1024, 8))
	for _, moves := range [][][]byte{
		{},
		{data(0, 1, 5, 1, 0, 4), data(0, 3, 5, 1, 0, 4), read, frame(wire.KindEnd, 0, 1, 0, 1), frame(wire.KindEnd, 0, 2, 0), frame(wire.KindEnd, 0, 3, 0, 1), read},
		{data(0, 1, 5, 1, 0, 4), {MoveRepeat, 200}},
		{data(0, 3, 5, 1, 0, 9), data(0, 1, 5, 1, 1, 9), read},
		{frame(wire.KindBacklog, 0, 3, 0, n1024, huge), data(fragment, 3, n1024, n2048, 0, 1), read, data(fragment, 3, n1024, n2048, 0, 1), read},
		{data(fragment, 3, 100, n2048, 0, 1), read, frame(wire.KindCancel, 0, 3, 0), frame(wire.KindCancel, 0, 5, 0), read},
		{frame(wire.KindEvent, 1, 1, 0, 1, 1), frame(wire.KindEvent, 1, 2, 0, 1, 1), frame(wire.KindEvent, 0, 3, 0, 1, 7), read, {MoveRepeat, 200}},
		{frame(wire.KindDeclare, 0, 3, 1), frame(wire.KindDeclare, 0, 4, 2), frame(wire.KindReturn, 0, 1, 0), {MoveWait, 150}, read},
		{write, frame(wire.KindRecall, 0, 1, 0), frame(wire.KindLeave, 0, 2, 0), frame(wire.KindDone, 0, 2, 0), write},
		{write, frame(wire.KindRefuse, 0, 2, 0), frame(wire.KindCredit, 0, 3, 0, 0, huge, huge, n1024, 8), frame(wire.KindAck, 1, 0, 0, 3)},
		{write, {MoveRaw, 3, 6, 0, 0, MoveReconnect, 0}, frame(wire.KindAck, 0, 0, 0, 2), {MoveReconnect, 1}},
		{frame(wire.KindEnd, 0, 5, 0), frame(wire.KindGoodbye, 0, 0, 0), read},
	} {
		f.Add(slices.Concat(opened, slices.Concat(moves...)))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		if err := Intrude(wire.V1, script); err != nil {
			t.Fatal(err)
		}
	})
}

// frame2 is a frame of version 2, with up to five numbers.
func frame2(kind wire.Kind, flags, id, slot, count byte, payload string, args ...byte) []byte {
	head := slices.Concat([]byte{byte(kind), flags, id, slot, 0, count}, args, make([]byte, 5-len(args)))
	return append(append(head, byte(len(payload))), payload...)
}

// FuzzVersion2 is the same with trunks, bundles and marks.
func FuzzVersion2(f *testing.F) {
	const all = 248 // stands for wire.AllSlots
	read, write := []byte{MoveRead}, []byte{MoveWrite, n1024, MoveWrite, n2048}
	open := func(id, producer byte, exchange, consumers string) []byte {
		return frame2(wire.KindOpen, 0, id, 0, 0, exchange+consumers, producer, 0, byte(len(exchange)))
	}
	bundle := func(id, count byte, records string) []byte { return frame2(wire.KindBundle, 0, id, 0, count, records) }
	credit := func(id byte) []byte { return frame2(wire.KindCredit, 0, id, 0, 0, "", 0, huge, huge, n1024, 8) }
	marks := func(text string) []byte { return frame2(wire.KindMarks, 0, 0, 0, 0, text) }
	opened := slices.Concat(frame2(wire.KindAck, 0, 0, 0, 0, ""),
		open(1, 0, "fixed", "\x01\x02"), open(2, 1, "fixed", "\x00\x01"), open(3, 0, "elastic", "\x01\x01"), open(4, 0, "unopened", "\x01"),
		marks("\x01\x00\x01\x00\x00\x01\x02\x00\x01\x00\x00\x02"), credit(1), credit(2))
	for _, moves := range [][][]byte{
		{},
		{bundle(1, 1, "\x02hi\x00\x00"), read, bundle(2, 2, "\x01a\x01\x00\x00\x01\x00"), read, frame2(wire.KindEnd, 0, 1, 0, 0, "\x01"), frame2(wire.KindEnd, 0, 2, 1, 0, "\x02"), read},
		{bundle(1, 1, "\x02hi\x07\x00")},
		{bundle(3, 1, "\x7fhi\x00\x00")},
		{bundle(3, 1, "\x00\x01\x00"), {MoveRepeat, 200}},
		{frame2(wire.KindOnly, 0, 3, 0, 0, "\x02"), frame2(wire.KindData, 0, 3, all, 1, "\x01a"), frame2(wire.KindWatch, 0, 3, all, 0, ""), read},
		{frame2(wire.KindEvent, 0, 1, 0, 0, "", 1, 1), read, bundle(1, 1, "\x00\x00\x00"), read, frame2(wire.KindEvent, 0, 2, 1, 0, "", 1, 1), read},
		{frame2(wire.KindData, 1, 3, 0, 100, "part"), read, frame2(wire.KindCancel, 1, 3, all, 0, "why"), frame2(wire.KindCancel, 1, 1, all, 0, ""), read},
		{frame2(wire.KindBacklog, 0, 1, 0, 0, "", n1024, huge), frame2(wire.KindReturn, 0, 1, 0, 0, ""), {MoveWait, 150}, read},
		{write, marks("\x01\x00\x02\x00\x00"), frame2(wire.KindRecall, 0, 1, 0, 0, ""), frame2(wire.KindRefuse, 0, 0, 0, 0, "no"), marks("\x02\x00\x10\x00\x00"), frame2(wire.KindSettle, 0, 2, 0, 0, ""), write},
		{frame2(wire.KindAbort, 0, 0, 0, 0, "fixedwhy", 0, 0, 0, 0, 5), open(5, 0, "fixed", "\x01"), read},
		{frame2(wire.KindEnd, 1, 4, 0, 0, "\x00"), frame2(wire.KindGoodbye, 0, 0, 0, 0, ""), read},
	} {
		f.Add(slices.Concat(opened, slices.Concat(moves...)))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		if err := Intrude(wire.V2, script); err != nil {
			t.Fatal(err)
		}
	})
}
