package sim

import (
	"slices"
	"testing"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// In an intruder's script a byte from 128 up stands for a larger number.
const (
	n1024 = 143
	n2048 = 159
	huge  = 224
)

// frame is a frame with up to five numbers.
func frame(kind wire.Kind, flags, id, slot, count byte, payload string, args ...byte) []byte {
	head := slices.Concat([]byte{byte(kind), flags, id, slot, 0, count}, args, make([]byte, 5-len(args)))
	return append(append(head, byte(len(payload))), payload...)
}

// FuzzFrames feeds a node frames from a peer that has passed the handshake. The seeds lead into each
// state, so that the fuzzer starts from there.
func FuzzFrames(f *testing.F) {
	const all = 248 // stands for wire.AllSlots
	read, write := []byte{MoveRead}, []byte{MoveWrite, n1024, MoveWrite, n2048}
	open := func(id, producer byte, exchange, consumers string) []byte {
		return frame(wire.KindOpen, 0, id, 0, 0, exchange+consumers, producer, 0, byte(len(exchange)))
	}
	bundle := func(id, count byte, records string) []byte { return frame(wire.KindBundle, 0, id, 0, count, records) }
	grant := func(id uint32, flags wire.GrantFlags) []byte {
		g := wire.Grant{Account: id, Flags: flags, Limit: credit.Amount{Bytes: 1 << 60, Records: 1 << 60}, Window: credit.Amount{Bytes: 1024, Records: 8}}
		return frame(wire.KindGrants, 0, 0, 0, 0, string(g.Append(nil)))
	}
	marks := func(text string) []byte { return frame(wire.KindMarks, 0, 0, 0, 0, text) }
	opened := slices.Concat(frame(wire.KindAck, 0, 0, 0, 0, ""),
		open(1, 0, "fixed", "\x01\x02"), open(2, 1, "fixed", "\x00\x01"), open(3, 0, "elastic", "\x01\x01"), open(4, 0, "unopened", "\x01"),
		marks("\x01\x00\x01\x00\x00\x01\x02\x00\x01\x00\x00\x02"), grant(1, 0), grant(2, 0))
	for _, moves := range [][][]byte{
		{},
		{bundle(1, 1, "\x02\x00\x00\x00hi"), read, bundle(2, 2, "\x01\x00\x01\x00a\x00\x00\x01\x00"), read, frame(wire.KindEnd, 0, 1, 0, 0, "\x01"), frame(wire.KindEnd, 0, 2, 1, 0, "\x02"), read},
		{bundle(1, 1, "\x02\x00\x07\x00hi")},
		{bundle(3, 1, "\x7f\x00\x00\x00hi")},
		{bundle(3, 1, "\x00\x00\x01\x00"), {MoveRepeat, 200}},
		{frame(wire.KindOnly, 0, 3, 0, 0, "\x02"), frame(wire.KindData, 0, 3, all, 1, "\x01a"), frame(wire.KindWatch, 0, 3, all, 0, ""), read},
		{frame(wire.KindEvent, 0, 1, 0, 0, "", 1, 1), read, bundle(1, 1, "\x00\x00\x00\x00"), read, frame(wire.KindEvent, 0, 2, 1, 0, "", 1, 1), read},
		{frame(wire.KindData, 1, 3, 0, 100, "part"), read, frame(wire.KindCancel, 0, 3, all, 0, "why"), frame(wire.KindCancel, 0, 1, all, 0, ""), read},
		{frame(wire.KindBacklog, 0, 1, 0, 0, "", n1024, huge), frame(wire.KindReturn, 0, 1, 0, 0, ""), {MoveWait, 150}, read},
		{write, marks("\x01\x00\x02\x00\x00"), grant(1, wire.GrantRecall), frame(wire.KindRefuse, 0, 0, 0, 0, "no"), marks("\x02\x00\x10\x00\x00"), grant(2, wire.GrantSettle), write},
		{frame(wire.KindAbort, 0, 0, 0, 0, "fixedwhy", 0, 0, 0, 0, 5), open(5, 0, "fixed", "\x01"), read},
		{frame(wire.KindEnd, 1, 4, 0, 0, "\x00"), frame(wire.KindGoodbye, 0, 0, 0, 0, ""), read},
	} {
		f.Add(slices.Concat(opened, slices.Concat(moves...)))
	}
	f.Fuzz(func(t *testing.T, script []byte) {
		if err := Intrude(script); err != nil {
			t.Fatal(err)
		}
	})
}
