package wire

import (
	"bytes"
	"encoding/hex"
	"flag"
	"fmt"
	"maps"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/credit"
)

var update = flag.Bool("update", false, "write testdata/frames.txt anew")

var sampleHello = Hello{
	Version: Version, Status: StatusRefused, BufferSize: 32768, LivenessMillis: 5000,
	Incarnation: 0x0102030405060708, Remembers: 0x1112131415161718, From: "a", To: "bc", Reason: "no",
}

var samples = map[string]Frame{
	"ack":        Ack{Received: 300, Time: 2, Echo: 3, Delay: 4}.Frame(FlagAckNow),
	"goodbye":    {Kind: KindGoodbye},
	"open":       Open{Exchange: "words", Attempt: 4, Producer: 2, Producers: 5, JoinAt: 9, Added: true, Consumers: []int32{0, NoConsumer, 300}}.Frame(1),
	"declare":    {Kind: KindDeclare, ID: 1, Payload: []byte("key")},
	"data":       {Kind: KindData, ID: 1, Slot: 2, Size: 4, Count: 2, Payload: []byte("\x02hi\x00")},
	"fragment":   {Kind: KindData, Flags: FlagFragment | FlagRerouted, ID: 1, Size: 2, Count: 70000, Payload: []byte("hi")},
	"s2":         {Kind: KindData, Codec: 1, ID: 1, Size: 10, Count: 1, Payload: []byte("\x0a\x04\x09a\x11\x01")},
	"bundle":     {Kind: KindBundle, Flags: FlagMore, ID: 1, Size: 10, Count: 2, Payload: []byte("\x02\x00\x02\x00hi\x00\x00\x00\x00")},
	"only":       Only(1, []uint16{0, 9}),
	"barrier":    to(1, AllSlots, Event{Type: EventBarrier, Value: 7, Gated: true, Data: []byte("hi")}.Frame()),
	"overtaking": to(1, 0, Event{Type: EventBarrier, Value: 7, Overtakes: true, Due: 1000}.Frame()),
	"borrow":     to(1, 2, Borrow(300)),
	"reclaim":    to(1, 2, Reclaim(300)),
	"handback":   {Kind: KindMarks, Payload: (&Mark{Trunk: 1, Flags: MarkBehind | MarkHandedBack, HandedBack: 300}).Append(nil)},
	"time":       to(1, 0, Event{Type: EventTime, Value: -1}.Frame()),
	"watch":      {Kind: KindWatch, ID: 1, Slot: AllSlots},
	"backlog":    Backlog{Need: 64, Want: 128}.Frame(1),
	"return":     {Kind: KindReturn, ID: 1},
	"end":        to(1, AllSlots, End(2, 300)),
	"cancel":     to(1, 2, (&Abort{Reason: "no", Engine: 8, Data: []byte{0xff}}).Frame(KindCancel)),
	"marks": {Kind: KindMarks, Payload: (&Mark{Trunk: 1, Slot: 2, Flags: MarkDone, Confirmed: 300, Events: 64}).Append(
		(&Mark{Trunk: 1, Flags: MarkAccept | MarkHold, Account: 7}).Append(nil))},
	"grants": {Kind: KindGrants, Payload: (&Grant{
		Account: 7, Flags: GrantRecall, Epoch: 1,
		Limit: credit.Amount{Bytes: 2, Records: 3}, Window: credit.Amount{Bytes: 4, Records: 5},
	}).Append(nil)},
	"refuse": (&Abort{Code: CodeEnough, Reason: "no"}).Frame(KindRefuse),
	"note":   {Kind: KindNote, Payload: []byte("{}")},
	"abort":  AbortExchange{"words", 4, &Abort{Reason: "no", Engine: 8, Data: []byte{0xff}}}.Frame(),
}

func to(id uint32, slot uint16, f Frame) Frame {
	f.ID, f.Slot = id, slot
	return f
}

// Two builds that claim the same version must speak the same bytes.
func TestTheBytesChangeOnlyWithTheVersion(t *testing.T) {
	var got strings.Builder
	fmt.Fprintf(&got, "version %d\nhello %x\n", Version, sampleHello.Append(nil))
	var pinned [KindLimit]bool
	for _, name := range slices.Sorted(maps.Keys(samples)) {
		f := samples[name]
		pinned[f.Kind] = true
		encoded := encode(true, f)
		fmt.Fprintf(&got, "%s %x %x\n", name, encoded[:HeaderSize], encoded[HeaderSize:])
	}
	if missing := slices.Index(pinned[KindAck:], false); missing >= 0 {
		t.Errorf("there is no sample of %v", KindAck+Kind(missing))
	}
	const path = "testdata/frames.txt"
	if *update {
		if err := os.WriteFile(path, []byte(got.String()), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if want, err := os.ReadFile(path); err != nil || got.String() != string(want) {
		t.Errorf("got\n%s\nwhich is not %s (%v); raise Version, and run with -update", &got, path, err)
	}
}

func TestTheHelloOfAnEarlierVersionIsUnderstoodWellEnoughToRefuse(t *testing.T) {
	old, _ := hex.DecodeString("5348464c2f00010001000201000000800000881300000807060504030201181716151413121101006102006263" + "02006e6f38ad4609")
	if got, err := ReadHello(bytes.NewReader(old)); err != nil || got.Version != 1 || got.From != "a" {
		t.Errorf("got %+v, %v", got, err)
	}
}

// rewrite reads a frame's message and writes it again, or reports false if it is malformed.
func rewrite(f Frame) (Frame, bool) {
	var err error
	again := f
	switch f.Kind {
	case KindAck:
		again = f.Ack().Frame(f.Flags)
	case KindOpen:
		var m Open
		if m, err = f.Open(); err == nil {
			again = m.Frame(f.ID)
		}
	case KindEvent:
		again = f.Event().Frame()
		again.Flags |= f.Flags & FlagLent
	case KindBacklog:
		again = f.Backlog().Frame(f.ID)
	case KindEnd:
		counts, _ := f.Records(nil)
		again = End(counts...)
	case KindCancel, KindRefuse:
		again = f.Abort().Frame(f.Kind)
	case KindOnly:
		if slots := f.Slots(nil); len(slots) > 0 {
			again = Only(f.ID, slots)
		}
	case KindMarks:
		again.Payload, err = rewriteEntries(f.Payload, new(Mark))
	case KindGrants:
		again.Payload, err = rewriteEntries(f.Payload, new(Grant))
	case KindAbort:
		var m AbortExchange
		if m, err = f.AbortExchange(); err == nil {
			again = m.Frame()
		}
	}
	return to(f.ID, f.Slot, again), err == nil
}

type entry interface {
	Read([]byte) ([]byte, error)
	Append([]byte) []byte
}

func rewriteEntries(payload []byte, e entry) (again []byte, err error) {
	for len(payload) > 0 {
		payload, err = e.Read(payload)
		again = e.Append(again)
	}
	return again, err
}

func TestMessagesAreReadAsTheyWereWritten(t *testing.T) {
	for name, f := range samples {
		if got, ok := rewrite(f); !ok || !reflect.DeepEqual(got, f) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}
