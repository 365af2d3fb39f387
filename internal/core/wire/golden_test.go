package wire

import (
	"bytes"
	"encoding/hex"
	"os"
	"reflect"
	"strings"
	"testing"
)

var goldenHello = Hello{
	MinVersion: 1, MaxVersion: 1, Status: StatusRefused, Checksums: true, BufferSize: 32768, LivenessMillis: 5000,
	Incarnation: 0x0102030405060708, Remembers: 0x1112131415161718, From: "a", To: "bc", Reason: "no",
}

var goldenFrames = map[string]Frame{
	"ack":      Ack{Received: 300, Time: 2, Echo: 3, Delay: 4}.Frame(FlagAckNow),
	"goodbye":  {Kind: KindGoodbye},
	"skip":     {Kind: KindSkip},
	"open":     Open{Producer: 2, Consumer: 3, Exchange: "words"}.Frame(1),
	"declare":  {Kind: KindDeclare, Channel: 1, Payload: []byte("key")},
	"data":     {Kind: KindData, Channel: 1, Size: 4, Count: 2, Payload: []byte("\x02hi\x00")},
	"fragment": {Kind: KindData, Flags: FlagFragment | FlagRerouted, Channel: 1, Size: 2, Count: 70000, Payload: []byte("hi")},
	"s2":       {Kind: KindData, Codec: 1, Channel: 1, Size: 10, Count: 1, Payload: []byte("\x0a\x04\x09a\x11\x01")},
	"barrier":  Event{Type: EventBarrier, Value: 7, Gated: true, Data: []byte("hi")}.Frame(1),
	"time":     Event{Type: EventTime, Value: -1}.Frame(1),
	"backlog":  Backlog{Need: 64, Want: 128}.Frame(1),
	"return":   {Kind: KindReturn, Channel: 1},
	"end":      End(1, 2),
	"cancel":   Abort{Code: CodeAborted, Reason: "no"}.Frame(KindCancel, 1),
	"credit": Credit{
		Epoch: 1, ByteLimit: 2, RecordLimit: 3, ByteWindow: 4, RecordWindow: 5, Released: 6, Confirmed: 7, Events: 8,
	}.Frame(1),
	"recall": Recall(1, 2),
	"leave":  {Kind: KindLeave, Channel: 1},
	"done":   {Kind: KindDone, Channel: 1},
	"refuse": Abort{Code: CodeLimit, Reason: "no"}.Frame(KindRefuse, 1),
}

// golden returns the bytes in testdata/version1.txt by name. Peers in the field
// speak them, so they can never change.
func golden(t testing.TB) map[string][]byte {
	text, err := os.ReadFile("testdata/version1.txt")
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
	want := golden(t)["hello"]
	if got := goldenHello.Append(nil); !bytes.Equal(got, want) {
		t.Errorf("got %x, want %x", got, want)
	}
	if got, err := ReadHello(bytes.NewReader(want)); got != goldenHello || err != nil {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestVersion1OfEveryFrameIsFrozen(t *testing.T) {
	all, kinds := golden(t), map[Kind]bool{}
	for name, want := range all {
		name, checksums := strings.CutSuffix(name, "+crc")
		if name == "hello" {
			continue
		}
		f := goldenFrames[name]
		kinds[f.Kind] = true
		if got := encode(checksums, f); !bytes.Equal(got, want) {
			t.Errorf("%s: got %x, want %x", name, got, want)
		}
		if got, err := decode(want, checksums, len(want)); err != nil || !reflect.DeepEqual(got, []Frame{f}) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
	if len(kinds) != int(kindLimit)-1 {
		t.Errorf("only these kinds are pinned: %v", kinds)
	}
}

func TestMessagesAreReadAsTheyWereWritten(t *testing.T) {
	frame := func(name string) *Frame {
		f := goldenFrames[name]
		return &f
	}
	for name, got := range map[string]Frame{
		"ack": frame("ack").Ack().Frame(FlagAckNow), "open": frame("open").Open().Frame(1),
		"barrier": frame("barrier").Event().Frame(1), "time": frame("time").Event().Frame(1),
		"backlog": frame("backlog").Backlog().Frame(1), "end": End(1, frame("end").Records()),
		"credit": frame("credit").Credit().Frame(1), "recall": Recall(1, frame("recall").Epoch()),
		"refuse": frame("refuse").Abort().Frame(KindRefuse, 1),
	} {
		if !reflect.DeepEqual(got, goldenFrames[name]) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
