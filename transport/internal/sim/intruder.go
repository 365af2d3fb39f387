package sim

import (
	"bytes"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport/internal/balance"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

const intruderName = "intruder"

// The intruder's moves. Any other byte is a frame, of the kind that it gives.
const (
	MoveRaw       = 0x20 + iota // a length, and so many bytes as they are
	MoveRepeat                  // a count of times to send the last frame again
	MoveWait                    // a time
	MoveReconnect               // whether as a new incarnation
	MoveRead                    // the node's inputs read what they have
	MoveWrite                   // a size, which the node's outputs write a record of
	moveLimit
)

// WideChannels is how many channels the third output has, which makes it send bundles.
const WideChannels = 17

// The exchanges that the intruder can open channels of. Frames name them by index.
var exposed = []string{"fixed", "elastic", "unopened"}

// An intruder is a peer that has passed the handshake and then sends what a script
// says, to a node that has inputs open for it and outputs to it.
type intruder struct {
	m      *machine
	script []byte
	hello  wire.Hello
	conn   *stream.Conn
	last   []byte

	inputs  []*recv.Input
	outputs []*send.Output
	wide    framing.Table // of the last of them
}

// Intrude plays a script against a node that is running a job with another. It
// fails if that job does, or if the node's memory is not bounded and in the end
// whole. A frame in the script is a byte each for its kind, flags, number, slot, codec and count, then
// five numbers, and a payload behind its length.
func Intrude(script []byte) error {
	w := newWorld(1, Options{})
	return w.guard(func() {
		boot := func(name string, buffers int) *machine {
			m := newMachine(name, 1024, buffers)
			m.slabs, m.slabSize = 4, 8<<10 // so that a script can use them up, and is quick
			return w.boot(m)
		}
		a, b := boot("a", 256), boot("b", 32)
		for _, ends := range [][2]*machine{{a, b}, {b, a}} {
			x := w.newExchange()
			x.addProducer(ends[0], []*consumer{x.addConsumer(ends[1], 0, habits{})},
				slices.Repeat([]act{{size: 700, pause: time.Millisecond}}, 10))
		}
		w.begin(func() time.Duration { return 0 })
		w.shaken = true
		i := &intruder{m: a, script: script}
		i.open()
		for len(i.script) > 0 {
			i.move()
			i.check()
		}
		i.close()
		w.finish()
	})
}

func (i *intruder) open() {
	n, ready := i.m.node, make(chan struct{}, 1)
	i.connect(true)
	for _, cfg := range []recv.Config{{Exchange: exposed[0], Producers: 2}, {Exchange: exposed[1], Elastic: true, DeferConfirm: true}} {
		cfg.Events, cfg.Ready, cfg.Floor = true, ready, new(atomic.Int64)
		in, err := n.OpenInput(cfg, i.m.cfg.Pool)
		i.must(err)
		i.inputs = append(i.inputs, in)
	}
	for subtask := range 2 {
		out, err := n.OpenOutput(send.Config{
			Exchange: "out", Subtask: subtask, Reroute: subtask == 1, Ready: ready, Table: new(framing.Table),
		}, []fault.Endpoint{{Node: intruderName}}, i.m.cfg.Pool)
		i.must(err)
		i.outputs = append(i.outputs, out)
	}
	i.must(i.outputs[1].SetPolicy(func([]balance.Offer) int { return 0 }))
	var to []fault.Endpoint
	for subtask := range WideChannels {
		to = append(to, fault.Endpoint{Node: intruderName, Subtask: subtask})
	}
	out, err := n.OpenOutput(send.Config{Exchange: "wide", Ready: ready, Table: &i.wide}, to, i.m.cfg.Pool)
	i.must(err)
	i.outputs = append(i.outputs, out)
}

func (i *intruder) must(err error) {
	if err != nil {
		i.m.w.failf("%v", err)
	}
}

func (i *intruder) close() {
	for _, in := range i.inputs {
		in.Close()
	}
	for _, out := range i.outputs {
		out.Close()
	}
	i.hangUp()
}

func (i *intruder) hangUp() {
	if i.conn != nil {
		i.conn.Closed(errReset)
	}
}

// Flush and Close make the intruder a [stream.Socket] that needs no prompting.
func (*intruder) Flush() {}
func (*intruder) Close() {}

func (i *intruder) connect(afresh bool) {
	i.hangUp()
	if afresh {
		i.hello = wire.Hello{
			Version: wire.Version, BufferSize: uint32(i.m.size),
			Incarnation: i.hello.Incarnation + 1, From: intruderName, To: i.m.cfg.Name,
		}
	}
	_, i.conn = i.m.node.Links.Accept(i.hello, i)
}

func (i *intruder) byte() (b byte) {
	if len(i.script) > 0 {
		b, i.script = i.script[0], i.script[1:]
	}
	return b
}

// number stretches a byte over the values that matter: small ones, those about a
// buffer's size, and those at the edges of the types.
func (i *intruder) number() uint64 {
	switch b := uint64(i.byte()); {
	case b < 128:
		return b
	case b < 192:
		return (b - 127) * 64
	case b < 224:
		return 1 << (2*(b-192) + 1)
	default:
		return math.MaxUint64 >> (2 * (b - 224))
	}
}

func (i *intruder) move() {
	switch move := i.byte() % moveLimit; move {
	case MoveRaw:
		n := min(int(i.byte()), len(i.script))
		i.last, i.script = i.script[:n], i.script[n:]
		i.send()
	case MoveRepeat:
		for range i.byte() {
			i.send()
		}
	case MoveWait:
		until := false
		i.m.w.after(time.Duration(min(i.number(), 1000))*time.Millisecond, func() { until = true })
		i.m.w.runUntil(patience, func() bool { return until })
	case MoveReconnect:
		i.connect(i.byte()%2 == 1)
	case MoveRead:
		i.read()
	case MoveWrite:
		size := int(min(i.number(), 4096))
		i.write(i.outputs[0], 0, size)
		i.write(i.outputs[1], send.Any, size)
		i.bundle(i.outputs[2], size%200)
	default:
		e := wire.Encoder{Checked: true}
		e.Add(i.frame(wire.Kind(move) % wire.KindLimit))
		i.last = bytes.Join(e.Slices(), nil)
		i.send()
	}
}

func (i *intruder) frame(kind wire.Kind) *wire.Frame {
	f := &wire.Frame{Kind: kind, Flags: wire.Flags(i.byte() % 8), ID: uint32(i.number())}
	f.Slot = uint16(i.number())
	id, count := i.byte()%3, uint32(i.number())
	for n := range f.Args {
		f.Args[n] = i.number()
	}
	size := min(int(i.byte()), len(i.script))
	f.Payload, i.script = i.script[:size], i.script[size:]
	if kind.HasRecords() {
		f.Codec, f.Count, f.Size = id, count, uint32(size)
	}
	return f
}

// send also takes what the node has to say, and ignores it.
func (i *intruder) send() {
	if i.conn == nil {
		return
	}
	for i.conn.Receive(i.last, nil); i.conn.Collect(); i.conn.Written(0) {
		i.conn.Encode()
	}
}

func (i *intruder) read() {
	for _, in := range i.inputs {
		var d recv.Delivery
		for in.Take(&d) == nil {
			if size, records := framing.Cut(d.Data, len(d.Data), d.Records); !d.Bare && d.Places == nil && (size != len(d.Data) || records != d.Records) {
				in.Malformed(errors.New("a frame does not hold the records that it claims"))
			}
			_ = in.Confirm(d.Records / 2) // only one of the inputs defers
			in.Proceed()
		}
	}
}

// write does nothing if the output is full or has failed.
func (i *intruder) write(out *send.Output, channel, size int) {
	if _, err := out.Prepare(channel, size+i.m.size); err == nil {
		_ = out.Commit(channel, size)
	}
}

// bundle writes a record to each of the wide output's channels that has room, and then to all.
func (i *intruder) bundle(out *send.Output, size int) {
	for channel := range WideChannels {
		if _, err := out.Prepare(channel, size); err != nil {
			continue
		}
		i.wide.Append(channel, make([]byte, size))
	}
	i.write(out, send.All, size)
}

func (i *intruder) check() {
	w, cfg := i.m.w, &i.m.cfg
	w.audit()
	for _, in := range i.inputs {
		i.must(in.Audit())
	}
	for _, out := range i.outputs {
		i.must(out.Audit())
	}
	if large, most := i.m.node.Stats(false).LargeBytes, cfg.LargeBudget+(len(i.inputs)+2*len(i.outputs))*cfg.MaxRecord; large > most {
		w.failf("large records take %d bytes, and may take %d", large, most)
	}
}
