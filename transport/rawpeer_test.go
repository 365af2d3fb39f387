package transport_test

import (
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
		MinVersion: wire.V1, MaxVersion: wire.V2, BufferSize: bufferSize, LivenessMillis: 5000,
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

func newRawPeer(t *testing.T, n *testnet.Net, v wire.Version) *rawPeer {
	t.Helper()
	p := &rawPeer{t: t, conn: dialRaw(t, n), decoder: wire.Decoder{Format: wire.Format{Version: v}, MaxData: bufferSize}}
	hello := helloFrom("d")
	hello.MaxVersion = v
	reply, err := greet(p.conn, hello)
	if check(t, err); reply.Status != wire.StatusOK {
		t.Fatalf("the node answers %+v", reply)
	}
	p.send(wire.Ack{}.Frame(0))
	return p
}

// send ignores errors, since the node may cut the peer off half-way.
func (p *rawPeer) send(frames ...wire.Frame) {
	e := wire.Encoder{Format: p.decoder.Format}
	for i := range frames {
		e.Add(&frames[i])
	}
	slices := net.Buffers(e.Slices())
	_, _ = slices.WriteTo(p.conn)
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
			p.unread = buf[:size]
		}
	}
}

// open opens channel 1, and returns its first credit.
func (p *rawPeer) open(exchange string) wire.Credit {
	p.t.Helper()
	p.send(wire.Open{Exchange: exchange, Consumers: []int32{0}}.Frame(p.decoder.Version, 1))
	f := p.await(wire.KindCredit)
	return f.Credit()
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
	e := wire.Encoder{Format: p.decoder.Format}
	ack := wire.Ack{Received: p.received}.Frame(flags)
	e.Add(&ack)
	n.Go(func() error {
		for tick := time.Tick(every); n.Ctx.Err() == nil; <-tick {
			if _, err := p.conn.Write(e.Slices()[0]); err != nil {
				break
			}
		}
		return nil
	})
}

func dataFrame(payload string, count uint32) wire.Frame {
	return wire.Frame{Kind: wire.KindData, ID: 1, Size: uint32(len(payload)), Count: count, Payload: []byte(payload)}
}
