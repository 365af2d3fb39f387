package wire

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"os"
	"reflect"
	"strings"
	"testing"
)

var goldenHello = Hello{
	MinVersion: 1, MaxVersion: 1, Status: StatusRefused, Checksums: true, BufferSize: 32768, LivenessMillis: 5000,
	Incarnation: 0x0102030405060708, Remembers: 0x1112131415161718, From: "a", To: "bc", Reason: "no",
}

var goldenFrames = map[Version]map[string]Frame{V1: version1, V2: version2}

var version1 = map[string]Frame{
	"ack":      Ack{Received: 300, Time: 2, Echo: 3, Delay: 4}.Frame(FlagAckNow),
	"goodbye":  {Kind: KindGoodbye},
	"skip":     {Kind: KindSkip},
	"open":     Open{Producer: 2, Consumers: []int32{3}, Exchange: "words"}.Frame(V1, 1),
	"declare":  {Kind: KindDeclare, ID: 1, Payload: []byte("key")},
	"data":     {Kind: KindData, ID: 1, Size: 4, Count: 2, Payload: []byte("\x02hi\x00")},
	"fragment": {Kind: KindData, Flags: FlagFragment | FlagRerouted, ID: 1, Size: 2, Count: 70000, Payload: []byte("hi")},
	"s2":       {Kind: KindData, Codec: 1, ID: 1, Size: 10, Count: 1, Payload: []byte("\x0a\x04\x09a\x11\x01")},
	"barrier":  Event{Type: EventBarrier, Value: 7, Gated: true, Data: []byte("hi")}.Frame(1),
	"time":     Event{Type: EventTime, Value: -1}.Frame(1),
	"backlog":  Backlog{Need: 64, Want: 128}.Frame(1),
	"return":   {Kind: KindReturn, ID: 1},
	"end":      End(V1, 1, 2),
	"cancel":   (&Abort{Code: CodeAborted, Reason: "no"}).Frame(V1, KindCancel, 1),
	"credit": Credit{
		Epoch: 1, ByteLimit: 2, RecordLimit: 3, ByteWindow: 4, RecordWindow: 5, Released: 6, Confirmed: 7, Events: 8,
	}.Frame(1),
	"recall": Recall(1, 2),
	"leave":  {Kind: KindLeave, ID: 1},
	"done":   {Kind: KindDone, ID: 1},
	"refuse": (&Abort{Code: CodeLimit, Reason: "no"}).Frame(V1, KindRefuse, 1),
}

var version2 = map[string]Frame{
	"ack":     version1["ack"],
	"goodbye": version1["goodbye"],
	"skip":    version1["skip"],
	"open":    Open{Exchange: "words", Attempt: 4, Producer: 2, Consumers: []int32{0, NoConsumer, 300}}.Frame(V2, 1),
	"declare": version1["declare"],
	"data":    {Kind: KindData, ID: 1, Slot: 2, Size: 4, Count: 2, Payload: []byte("\x02hi\x00")},
	"bundle":  {Kind: KindBundle, Flags: FlagMore, ID: 1, Size: 8, Count: 2, Payload: []byte("\x02hi\x02\x00\x00\x00\x00")},
	"only":    Only(1, []uint16{0, 9}),
	"barrier": to(AllSlots, version1["barrier"]),
	"watch":   {Kind: KindWatch, ID: 1, Slot: AllSlots},
	"backlog": version1["backlog"],
	"return":  version1["return"],
	"end":     to(AllSlots, End(V2, 1, 2, 300)),
	"cancel":  to(2, (&Abort{Reason: "no", Engine: 8, Data: []byte{0xff}}).Frame(V2, KindCancel, 1)),
	"credit":  Credit{Epoch: 1, ByteLimit: 2, RecordLimit: 3, ByteWindow: 4, RecordWindow: 5}.Frame(1),
	"recall":  version1["recall"],
	"marks": {Kind: KindMarks, Payload: (&Mark{Trunk: 1, Slot: 2, Flags: MarkDone, Confirmed: 300, Events: 64}).Append(
		(&Mark{Trunk: 1, Flags: MarkAccept | MarkHold, Account: 7}).Append(nil))},
	"refuse": (&Abort{Code: CodeEnough, Reason: "no"}).Frame(V2, KindRefuse, 0),
	"settle": {Kind: KindSettle, ID: 7},
	"note":   {Kind: KindNote, Payload: []byte("{}")},
	"abort":  AbortExchange{"words", 4, &Abort{Reason: "no", Engine: 8, Data: []byte{0xff}}}.Frame(),
}

func to(slot uint16, f Frame) Frame {
	f.Slot = slot
	return f
}

// golden returns the bytes in testdata by name. Peers in the field
// speak them, so they can never change.
func golden(t testing.TB, v Version) map[string][]byte {
	text, err := os.ReadFile(fmt.Sprintf("testdata/version%d.txt", v))
	if err != nil {
		t.Fatal(err)
	}
	all := map[string][]byte{}
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 0 && fields[0] != "#" {
			if all[fields[0]], err = hex.DecodeString(strings.Join(fields[1:], "")); err != nil {
				t.Fatal(err)
			}
		}
	}
	return all
}

func TestVersion1OfTheHelloIsFrozen(t *testing.T) {
	want := golden(t, V1)["hello"]
	if got := goldenHello.Append(nil); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	if got, err := ReadHello(bytes.NewReader(want)); got != goldenHello || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestEveryFrameOfEveryVersionIsFrozen(t *testing.T) {
	for v, frames := range goldenFrames {
		var pinned [KindLimit]bool
		for name, want := range golden(t, v) {
			name, checksums := strings.CutSuffix(name, "+crc")
			if name == "hello" {
				continue
			}
			f, format := frames[name], Format{v, checksums}
			pinned[f.Kind] = true
			if got := encode(format, f); !bytes.Equal(got, want) {
				t.Errorf("version %d, %s: got %x, want %x", v, name, got, want)
			}
			if got, err := decode(want, format, len(want)); err != nil || !reflect.DeepEqual(got, []Frame{f}) {
				t.Errorf("version %d, %s: got %+v, %v", v, name, got, err)
			}
		}
		for kind, shape := range shapes[v] {
			if shape.known != pinned[kind] {
				t.Errorf("kind %d of version %d is not pinned", kind, v)
			}
		}
	}
}

// rewrite reads a frame's message and writes it again, or reports false if it is malformed.
func rewrite(v Version, f Frame) (again Frame, ok bool) {
	var err error
	switch again = f; f.Kind {
	case KindAck:
		again = f.Ack().Frame(f.Flags)
	case KindOpen:
		var m Open
		if m, err = f.Open(v); err == nil {
			again = m.Frame(v, f.ID)
		}
	case KindEvent:
		again = f.Event().Frame(f.ID)
	case KindBacklog:
		again = f.Backlog().Frame(f.ID)
	case KindEnd:
		counts, _ := f.Records(v, nil)
		again = End(v, f.ID, counts...)
	case KindCredit:
		again = f.Credit().Frame(f.ID)
	case KindRecall:
		again = Recall(f.ID, f.Epoch())
	case KindCancel, KindRefuse:
		again = f.Abort().Frame(v, f.Kind, f.ID)
	case KindOnly:
		if slots := f.Slots(nil); len(slots) > 0 {
			again = Only(f.ID, slots)
		}
	case KindMarks:
		again.Payload = nil
		for rest, m := f.Payload, new(Mark); len(rest) > 0; again.Payload = m.Append(again.Payload) {
			rest, err = m.Read(rest)
		}
	case KindAbort:
		var m AbortExchange
		if m, err = f.AbortExchange(); err == nil {
			again = m.Frame()
		}
	}
	return to(f.Slot, again), err == nil
}

func TestMessagesAreReadAsTheyWereWritten(t *testing.T) {
	for v, frames := range goldenFrames {
		for name, f := range frames {
			if got, ok := rewrite(v, f); !ok || !reflect.DeepEqual(got, f) {
				t.Errorf("version %d, %s: got %+v", v, name, got)
			}
		}
	}
}
