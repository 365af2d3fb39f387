package proxy

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func isTimeout(err error) bool { return errors.Is(err, os.ErrDeadlineExceeded) }

func send(t testing.TB, c net.Conn, s string) {
	t.Helper()
	if _, err := io.WriteString(c, s); err != nil {
		t.Fatal(err)
	}
}

func expect(t testing.TB, c net.Conn, want string) {
	t.Helper()
	got := make([]byte, len(want))
	if _, err := io.ReadFull(c, got); err != nil || string(got) != want {
		t.Fatalf("read %.40q, %v; want %.40q", got, err, want)
	}
}

// rig is a proxy in front of a listener.
type rig struct {
	*Proxy
	target net.Listener
}

func newRig(t testing.TB, f Faults) rig {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	p, err := Start(l.Addr().String(), f)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { p.Close() })
	return rig{p, l}
}

// connect returns both ends of a connection that has carried one byte forward.
func (r rig) connect(t testing.TB) (near, far net.Conn) {
	t.Helper()
	near, err := net.Dial("tcp", r.Addr())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { near.Close() })
	if far, err = r.target.Accept(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { far.Close() })
	send(t, near, "!")
	expect(t, far, "!")
	return near, far
}

func TestRelaysBothWaysAndHalfCloses(t *testing.T) {
	want := make([]byte, 2<<20)
	rand.Read(want)
	for _, f := range []Faults{{}, {Delay: time.Millisecond, Bandwidth: 100e6}} {
		r := newRig(t, f)
		near, far := r.connect(t)
		go func() {
			_, _ = near.Write(want)
			_ = near.(*net.TCPConn).CloseWrite()
		}()
		if got, err := io.ReadAll(far); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("%+v: %d of %d bytes, %v", f, len(got), len(want), err)
		}
		send(t, far, "thanks")
		far.Close()
		if got, err := io.ReadAll(near); err != nil || string(got) != "thanks" {
			t.Fatalf("%+v: the answer was %q, %v", f, got, err)
		}
		r.Close()
		if got := r.Stats(); got != (Stats{Forward: int64(len(want)) + 1, Backward: 6, Accepted: 1}) {
			t.Errorf("%+v: %+v", f, got)
		}
	}
}

func TestCutResetsBothSides(t *testing.T) {
	r := newRig(t, Faults{})
	near, far := r.connect(t)
	if err := r.Set(Faults{Stall: true}); err != nil {
		t.Fatal(err)
	}
	send(t, near, "on its way")
	if n := r.Cut(); n != 1 {
		t.Errorf("cut %d connections, want 1", n)
	}
	for _, c := range []net.Conn{near, far} {
		if got, err := io.ReadAll(c); err == nil || len(got) > 0 {
			t.Errorf("read %q, %v; want a reset", got, err)
		}
	}
	if err := r.Set(Faults{}); err != nil {
		t.Fatal(err)
	}
	r.connect(t)
	r.Close()
	if got := r.Stats(); got.Cut != 1 || got.Accepted != 2 || got.Held != 0 {
		t.Errorf("%+v", got)
	}
}

func TestAResetIsPassedOn(t *testing.T) {
	near, far := newRig(t, Faults{}).connect(t)
	resetSocket(far)
	if _, err := io.ReadAll(near); err == nil {
		t.Error("a reset arrived as a clean end")
	}
}

func TestWritingToAClosedPeerFails(t *testing.T) {
	near, far := newRig(t, Faults{}).connect(t)
	far.Close()
	if err := near.SetDeadline(time.Now().Add(time.Minute)); err != nil {
		t.Fatal(err)
	}
	if _, err := io.Copy(near, rand.Reader); isTimeout(err) {
		t.Error("the writer was never told")
	}
}

func TestRefuseSparesOpenConnections(t *testing.T) {
	r := newRig(t, Faults{})
	near, far := r.connect(t)
	if err := r.Set(Faults{Refuse: true}); err != nil {
		t.Fatal(err)
	}
	if _, err := net.Dial("tcp", r.Addr()); !errors.Is(err, syscall.ECONNREFUSED) {
		t.Errorf("dial: %v, want a refusal", err)
	}
	send(t, near, "still here")
	expect(t, far, "still here")
	if err := r.Set(Faults{}); err != nil {
		t.Fatal(err)
	}
	r.connect(t)
}

func TestFlipDamagesOneByteOneWay(t *testing.T) {
	r := newRig(t, Faults{})
	near, far := r.connect(t)
	r.Flip(Backward)
	send(t, near, "a")
	expect(t, far, "a")
	send(t, far, "\x0f")
	expect(t, near, "\xf0")
	send(t, far, "b")
	expect(t, near, "b")
	if got := r.Stats().Flipped; got != 1 {
		t.Errorf("counted %d flips", got)
	}
}

func TestBadSettings(t *testing.T) {
	if _, err := Start("no port", Faults{}); err == nil {
		t.Error("started without a target")
	}
	r := newRig(t, Faults{Delay: time.Second})
	if _, err := Start(r.Addr(), Faults{Bandwidth: -1}); err == nil {
		t.Error("started with a negative bandwidth")
	}
	if err := r.Set(Faults{Delay: -1}); err == nil || r.Faults().Delay != time.Second {
		t.Errorf("a negative delay gave %v and left %+v", err, r.Faults())
	}
	r.Close()
	if err := r.Set(Faults{}); !errors.Is(err, net.ErrClosed) {
		t.Errorf("Set after Close: %v", err)
	}
}

// BenchmarkRate shows how closely real sockets and timers follow the model.
func BenchmarkRate(b *testing.B) {
	for name, f := range map[string]Faults{
		"perfect":       {},
		"10MBps":        {Bandwidth: 10e6},
		"100ms":         {Delay: 50 * time.Millisecond},
		"50MBps-and-20": {Delay: 10 * time.Millisecond, Bandwidth: 50e6},
	} {
		b.Run(name, func(b *testing.B) {
			near, far := newRig(b, f).connect(b)
			flood(near)
			buf := make([]byte, 256<<10)
			expect(b, far, string(buf))
			b.SetBytes(int64(len(buf)))
			for b.Loop() {
				if _, err := io.ReadFull(far, buf); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}

func BenchmarkRoundTrip(b *testing.B) {
	for _, rtt := range []time.Duration{0, 20 * time.Millisecond, 100 * time.Millisecond} {
		b.Run(rtt.String(), func(b *testing.B) {
			near, far := newRig(b, Faults{Delay: rtt / 2}).connect(b)
			for b.Loop() {
				send(b, near, "?")
				expect(b, far, "?")
				send(b, far, "!")
				expect(b, near, "!")
			}
		})
	}
}
