package sim

import (
	"fmt"

	"github.com/shuffled/shuffled/transport/internal/wire"
)

// watermarkSlack allows for acknowledgements, which go ahead of data that has
// already passed the gate.
const watermarkSlack = 512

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
		if ahead := s.unsent() + start; f.Kind.HasRecords() && ahead > high+watermarkSlack {
			w.failf("%s writes data behind %d unsent bytes, and the high watermark is %d", s.m, ahead, high)
		}
		start = len(batch) - len(rest)
		if w.Trace != nil {
			w.tracef("%s > %s %s", s.m, s.other.m, describe(f))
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

func grantsOf(f *wire.Frame) (grants []wire.Grant) {
	for rest := f.Payload; len(rest) > 0; {
		grants = append(grants, wire.Grant{})
		rest, _ = grants[len(grants)-1].Read(rest)
	}
	return grants
}

func describe(f *wire.Frame) string {
	var body any
	switch f.Kind {
	case wire.KindAck:
		body = f.Ack().Received
	case wire.KindOpen:
		body, _ = f.Open()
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
	case wire.KindGrants:
		body = grantsOf(f)
	case wire.KindCancel, wire.KindRefuse:
		body = f.Abort()
	default:
		body = f.Args[:2]
	}
	return fmt.Sprintf("%s #%d.%d flags %d %+v", f.Kind, f.ID, f.Slot, f.Flags, body)
}
