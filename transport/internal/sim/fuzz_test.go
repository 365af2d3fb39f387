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

func open(id, producer byte, exchange, consumers string) []byte {
	return frame(wire.KindOpen, 0, id, 0, 0, exchange+consumers, producer, 0, byte(len(exchange)))
}

func bundle(id, count byte, records string) []byte {
	return frame(wire.KindBundle, 0, id, 0, count, records)
}

func grantOf(id uint32, flags wire.GrantFlags, limit uint64) []byte {
	g := wire.Grant{Account: id, Flags: flags, Limit: credit.Amount{Bytes: limit, Records: limit}, Window: credit.Amount{Bytes: 1024, Records: 8}}
	return g.Append(nil)
}

func grant(id uint32, flags wire.GrantFlags) []byte { return grants(string(grantOf(id, flags, 1<<60))) }
func grants(text string) []byte                     { return frame(wire.KindGrants, 0, 0, 0, 0, text) }
func marks(text string) []byte                      { return frame(wire.KindMarks, 0, 0, 0, 0, text) }

var read, write = []byte{MoveRead}, []byte{MoveWrite, n1024, MoveWrite, n2048}

// opened opens four trunks to the node. It accepts the node's three, each channel with an account of
// its own, and gives all but the last two of those credit.
func opened() []byte {
	accepted, given := []byte("\x01\x00\x01\x00\x00\x01\x02\x00\x01\x00\x00\x02"), slices.Concat(grant(1, 0), grant(2, 0))
	for slot := range uint16(WideChannels) {
		accepted = (&wire.Mark{Trunk: 3, Slot: slot, Flags: wire.MarkAccept, Account: 3 + uint32(slot)}).Append(accepted)
		if slot < WideChannels-2 {
			given = append(given, grant(3+uint32(slot), 0)...)
		}
	}
	return slices.Concat(frame(wire.KindAck, 0, 0, 0, 0, ""),
		open(1, 0, "fixed", "\x01\x02"), open(2, 1, "fixed", "\x00\x01"), open(3, 0, "elastic", "\x01\x01"), open(4, 0, "unopened", "\x01"),
		marks(string(accepted)), given)
}

func intrude(t *testing.T, moves ...[]byte) {
	t.Helper()
	if err := Intrude(slices.Concat(moves...)); err != nil {
		t.Fatal(err)
	}
}

// clip returns as much of a payload as a script's frame holds.
func clip(payload string) string { return payload[:min(len(payload), 255)] }

// FuzzBundles has a node deal any bytes as a bundle: to inputs that read, and to one that is at a barrier.
func FuzzBundles(f *testing.F) {
	f.Add(byte(2), byte(3), "\x01\x00\x00\x00a\x00\x00\x01\x00\x02\x00\x00\x00bc")
	f.Add(byte(0), byte(1), "\x02\x00\x00\x00hi")
	f.Add(byte(1), byte(2), "\x00\x00\x01\x00\xff\xff\x01\x00")
	f.Fuzz(func(t *testing.T, trunk, count byte, records string) {
		id := 1 + trunk%4
		b, barrier := bundle(id, count%128, clip(records)), frame(wire.KindEvent, 0, id, trunk/4%2, 0, "", 1, 1)
		intrude(t, opened(), b, read, b, barrier, b, []byte{MoveWait, 130}, read, b, read)
	})
}

// FuzzAnswers has a node take any bytes as marks and as grants, while its outputs have runs and bundles
// on their way, waiting and set aside.
func FuzzAnswers(f *testing.F) {
	f.Add("\x03\x00\x02\x01\x00", string(grantOf(18, 0, 100)))
	f.Add("\x03\x01\x10\x00\x00\x02\x00\x04\x01\x00", string(grantOf(3, wire.GrantRecall, 0)))
	f.Add("\x01\x00\x08\x01\x00", string(grantOf(4, wire.GrantSettle, 0)))
	f.Fuzz(func(t *testing.T, marked, granted string) {
		wait := []byte{MoveWait, 5}
		intrude(t, opened(), write, wait, frame(wire.KindRefuse, 0, 0, 0, 0, "no"), marks(clip(marked)), write, grants(clip(granted)), write, wait)
	})
}

// FuzzFrames feeds a node frames from a peer that has passed the handshake. The seeds lead into each
// state, so that the fuzzer starts from there.
func FuzzFrames(f *testing.F) {
	const all = 248 // stands for wire.AllSlots
	for _, moves := range [][][]byte{
		{},
		{bundle(1, 1, "\x02\x00\x00\x00hi"), read, bundle(2, 2, "\x01\x00\x01\x00a\x00\x00\x01\x00"), read, frame(wire.KindEnd, 0, 1, 0, 0, "\x01"), frame(wire.KindEnd, 0, 2, 1, 0, "\x02"), read},
		{frame(wire.KindData, 0, 3, 0, 1, "\x05a"), read}, // an elastic input gets its credit back
		{
			frame(wire.KindBorrow, 0, 3, all, 0, "", n1024), frame(wire.KindData, 4, 3, 0, 1, "\x01a"), frame(wire.KindData, 5, 3, 1, 4, "ha"),
			frame(wire.KindData, 5, 3, 1, 4, "lf"), frame(wire.KindEvent, 4, 3, 0, 0, "", 4), frame(wire.KindEvent, 2, 3, all, 0, "", 1, 1), read,
		},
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
		f.Add(slices.Concat(opened(), slices.Concat(moves...)))
	}
	f.Fuzz(func(t *testing.T, script []byte) { intrude(t, script) })
}
