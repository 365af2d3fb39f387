package stream

import (
	"bytes"
	"fmt"
	"log/slog"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/wire"
	"github.com/shuffled/shuffled/transport/internal/work"
	"github.com/shuffled/shuffled/watermark"
)

// A rig is the host, the user and the sockets of node "b", whose peer "a" is played by the test.
// The lock is not held while the user has a frame, so what meanwhile does there is what another
// goroutine might.
type rig struct {
	t         *testing.T
	table     *Table
	frames    int
	flushes   int
	meanwhile func()
}

func (*rig) Now() time.Duration     { return 1 }
func (*rig) SetTimer(time.Duration) {}
func (*rig) Go(f func())            { f() }
func (*rig) Random() uint64         { return 7 }
func (*rig) Dial(*Dial)             {}
func (r *rig) Flush()               { r.flushes++ }
func (*rig) Close()                 {}
func (*rig) Trunks() int            { return 1 }
func (*rig) Busy() bool             { return true }

func (r *rig) Hear(_ *work.List, n News) {
	if n.Kind != Room {
		r.t.Errorf("the link has news: %+v", n)
	}
}

func (r *rig) Receive(_ *work.List, frames []wire.Frame, _ *memory.Page) error {
	first := r.frames == 0
	r.frames += len(frames)
	if first && r.meanwhile != nil {
		r.meanwhile()
	}
	return nil
}

func newRig(t *testing.T) *rig {
	gate, err := watermark.New(0, 0)
	if err != nil {
		t.Fatal(err)
	}
	r := &rig{t: t}
	cfg := Config{Name: "b", BufferSize: 1024, Gate: *gate, Liveness: time.Second, Logger: slog.New(slog.DiscardHandler)}
	r.table = NewTable(cfg, work.NewClock(r), r, memory.NewSlabs(1, 256<<10), func(*Link) User { return r })
	return r
}

func (r *rig) accept(name string) (wire.Hello, *Conn) {
	return r.table.Accept(wire.Hello{Version: wire.Version, BufferSize: 1024, Incarnation: 1, From: name, To: "b"}, r)
}

func (r *rig) connect() *Conn {
	reply, c := r.accept("a")
	if c == nil {
		r.t.Fatalf("the node answers %+v", reply)
	}
	return c
}

func send(c *Conn, frames ...wire.Frame) {
	e := wire.Encoder{Checked: true}
	for i := range frames {
		e.Add(&frames[i])
	}
	c.Receive(bytes.Join(e.Slices(), nil), nil)
}

// ack returns how many frames the next batch acknowledges, or -1 if there is none.
func (r *rig) ack(c *Conn, unsent int) int {
	if !c.Collect() {
		return -1
	}
	defer c.Written(unsent)
	return int(c.batch[0].Frame.Ack().Received)
}

var note = wire.Frame{Kind: wire.KindNote}

func TestANewConnectionSaysWhereToResumeOnlyOnceTheOldOnesReaderHasLeft(t *testing.T) {
	r := newRig(t)
	var next *Conn
	r.meanwhile = func() {
		next = r.connect()
		if send(next, wire.Ack{}.Frame(0)); r.ack(next, 0) != -1 {
			t.Error("the peer is asked again for frames that are being handed over")
		}
		r.flushes = 0
	}
	old := r.connect()
	send(old, wire.Ack{}.Frame(0), note, note)
	if got := r.ack(next, 0); got != 2 || r.flushes == 0 {
		t.Errorf("%d frames are acknowledged, after %d calls to flush", got, r.flushes)
	}
	if send(old, note); r.frames != 2 {
		t.Error("a connection that has been replaced still delivers")
	}
}

func TestAcknowledgementsPassTheHighWatermarkOnlySoFar(t *testing.T) {
	r := newRig(t)
	c := r.connect()
	r.ack(c, watermark.DefaultHigh+controlSlack)
	if send(c, wire.Ack{}.Frame(wire.FlagAckNow)); r.ack(c, watermark.DefaultHigh+2*controlSlack) != 0 {
		t.Error("an acknowledgement waits within the slack")
	}
	if send(c, wire.Ack{}.Frame(wire.FlagAckNow)); r.ack(c, 0) != -1 {
		t.Error("an acknowledgement goes beyond the slack")
	}
	if c.Written(0); r.ack(c, 0) != 0 {
		t.Error("the acknowledgement that waited is lost")
	}
}

func TestAPeerBeyondTheLimitIsToldToTryAgain(t *testing.T) {
	r := newRig(t)
	for i := range 4096 {
		if reply, c := r.accept(fmt.Sprint("peer ", i)); c == nil {
			t.Fatalf("peer %d gets %+v", i, reply)
		}
	}
	if reply, c := r.accept("one more"); c != nil || reply.Status != wire.StatusRetry {
		t.Errorf("one more gets %+v", reply)
	}
}
