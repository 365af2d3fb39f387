package sim

import (
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// watermarkSlack allows for acknowledgements, which go ahead of data that has
// already passed the gate.
const watermarkSlack = 512

var kindNames = map[wire.Kind]string{
	wire.KindAck: "ack", wire.KindGoodbye: "goodbye", wire.KindSkip: "skip", wire.KindOpen: "open", wire.KindDeclare: "declare",
	wire.KindData: "data", wire.KindEvent: "event", wire.KindBacklog: "backlog", wire.KindReturn: "return", wire.KindEnd: "end",
	wire.KindCancel: "cancel", wire.KindCredit: "credit", wire.KindRecall: "recall", wire.KindLeave: "leave",
	wire.KindDone: "done", wire.KindRefuse: "refuse", wire.KindBundle: "bundle", wire.KindOnly: "only", wire.KindWatch: "watch",
	wire.KindMarks: "marks", wire.KindSettle: "settle", wire.KindAbort: "abort", wire.KindNote: "note",
}

// A tap reads the frames that a socket sends.
type tap struct {
	decoder wire.Decoder
	encoder wire.Encoder
	frames  int
}

// inspect holds a batch against the watermark, and returns it as
// [Options.Tamper] leaves it.
func (s *socket) inspect(batch []byte) []byte {
	w, t := s.m.w, &s.tap
	high, _ := s.m.cfg.Gate.Marks()
	var tampered []byte
	for rest, start := batch, 0; len(rest) > 0; {
		f, left, err := t.decoder.Next(rest)
		if rest = left; f == nil {
			w.failf("%s sends a batch that is not whole frames: %v", s.m, err)
		}
		// The protocol weighs a frame without its checksums, which are up to half as much
		// again for the smallest.
		if ahead := s.unsent() + start; f.Kind.HasRecords() && ahead > high*3/2+watermarkSlack {
			w.failf("%s writes data behind %d unsent bytes, and the high watermark is %d", s.m, ahead, high)
		}
		start = len(batch) - len(rest)
		if w.Trace != nil {
			w.tracef("%s > %s %s", s.m, s.other.m, describe(t.decoder.Version, f))
		}
		if w.Tamper != nil {
			w.Tamper(f, t.frames == 0)
			t.encoder.Add(f)
			for _, b := range t.encoder.Slices() {
				tampered = append(tampered, b...)
			}
			t.encoder.Reset()
		}
		t.frames++
	}
	if w.Tamper != nil {
		return tampered
	}
	return batch
}

func describe(v wire.Version, f *wire.Frame) string {
	var body any
	switch f.Kind {
	case wire.KindAck:
		body = f.Ack().Received
	case wire.KindOpen:
		body, _ = f.Open(v)
	case wire.KindMarks:
		var marks []wire.Mark
		for rest := f.Payload; len(rest) > 0; {
			marks = append(marks, wire.Mark{})
			rest, _ = marks[len(marks)-1].Read(rest)
		}
		body = marks
	case wire.KindOnly:
		body = f.Slots(nil)
	case wire.KindData, wire.KindBundle:
		body = fmt.Sprintf("size %d count %d", f.Size, f.Count)
	case wire.KindCredit:
		body = f.Credit()
	case wire.KindCancel, wire.KindRefuse:
		body = f.Abort()
	default:
		body = f.Args[:2]
	}
	return fmt.Sprintf("%s #%d.%d flags %d %+v", kindNames[f.Kind], f.ID, f.Slot, f.Flags, body)
}
