package transport_test

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// A rawPeer is node "d", played by the test frame by frame against node "b".
type rawPeer struct {
	t        *testing.T
	conn     net.Conn
	decoder  wire.Decoder
	unread   []byte
	received uint64
}

func helloFrom(name string) wire.Hello {
	return wire.Hello{
		Version: wire.Version, BufferSize: bufferSize, LivenessMillis: 5000,
		Incarnation: 1, From: name, To: "b",
	}
}

// dialRaw opens a connection to node "b", which is closed with the test.
func dialRaw(t *testing.T, n *testnet.Net) net.Conn {
	t.Helper()
	conn, err := n.Dial(n.Ctx, n.Addr("b"))
	check(t, err)
	t.Cleanup(func() { conn.Close() })
	deadline, _ := n.Ctx.Deadline()
	check(t, conn.SetDeadline(deadline))
	return conn
}

func greet(conn net.Conn, hello wire.Hello) (wire.Hello, error) {
	if _, err := conn.Write(hello.Append(nil)); err != nil {
		return wire.Hello{}, err
	}
	return wire.ReadHello(conn)
}

func newRawPeer(t *testing.T, n *testnet.Net) *rawPeer {
	t.Helper()
	p := &rawPeer{t: t, conn: dialRaw(t, n), decoder: wire.Decoder{Checked: true, MaxData: bufferSize}}
	reply, err := greet(p.conn, helloFrom("d"))
	if check(t, err); reply.Status != wire.StatusOK {
		t.Fatalf("the node answers %+v", reply)
	}
	p.send(wire.Ack{}.Frame(0))
	return p
}

// send ignores errors, since the node may cut the peer off half-way.
func (p *rawPeer) send(frames ...wire.Frame) { _, _ = p.conn.Write(encode(frames...)) }

func encode(frames ...wire.Frame) []byte {
	e := wire.Encoder{Checked: true}
	for i := range frames {
		e.Add(&frames[i])
	}
	return bytes.Join(e.Slices(), nil)
}

// on returns a frame for the first slot of a trunk.
func on(trunk uint32, f wire.Frame) wire.Frame {
	f.ID = trunk
	return f
}

func marksFrame(marks ...wire.Mark) wire.Frame {
	f := wire.Frame{Kind: wire.KindMarks}
	for _, m := range marks {
		f.Payload = m.Append(f.Payload)
	}
	return f
}

func grantFrame(g wire.Grant) wire.Frame {
	return wire.Frame{Kind: wire.KindGrants, Payload: g.Append(nil)}
}

// await returns the next frame of the given kind.
func (p *rawPeer) await(kind wire.Kind) wire.Frame {
	p.t.Helper()
	for {
		f, rest, err := p.decoder.Next(p.unread)
		check(p.t, err)
		p.unread = rest
		if f != nil {
			if f.Kind != wire.KindAck {
				p.received++
			}
			if f.Kind == kind {
				return *f
			}
		} else {
			buf := make([]byte, 4096)
			size, err := p.conn.Read(buf)
			check(p.t, err)
			p.unread = append(p.unread, buf[:size]...)
		}
	}
}

// open opens trunk 1, and waits for its first credit.
func (p *rawPeer) open(exchange string) {
	p.t.Helper()
	p.send(wire.Open{Exchange: exchange, Consumers: []int32{0}}.Frame(1))
	p.await(wire.KindGrants)
}

// untilHungUp reads until the node closes the connection.
func untilHungUp(t *testing.T, conn net.Conn) {
	t.Helper()
	if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatal("the node kept the connection open")
	}
}

// heartbeat keeps the link alive, without reading, until it is closed.
func (p *rawPeer) heartbeat(n *testnet.Net, flags wire.Flags, every time.Duration) {
	ack := encode(wire.Ack{Received: p.received}.Frame(flags))
	n.Go(func() error {
		for tick := time.Tick(every); n.Ctx.Err() == nil; <-tick {
			if _, err := p.conn.Write(ack); err != nil {
				break
			}
		}
		return nil
	})
}

func dataFrame(payload string, count uint32) wire.Frame {
	return wire.Frame{Kind: wire.KindData, ID: 1, Size: uint32(len(payload)), Count: count, Payload: []byte(payload)}
}
