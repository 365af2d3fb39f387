package proxy

import (
	"bytes"
	"io"
	"math"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"
)

// relay joins two in-memory ends across l, for tests on the fake clock.
func relay(t *testing.T, l *link) (near, far net.Conn) {
	near, a := net.Pipe()
	b, far := net.Pipe()
	c := newConnection(l, a, b)
	done := make(chan struct{})
	go func() {
		defer close(done)
		c.run()
	}()
	t.Cleanup(func() {
		c.reset()
		<-done
	})
	return near, far
}

func linkWith(f Faults) *link {
	l := newLink()
	l.set(f)
	return l
}

// flood writes to c until it fails, and counts the bytes taken.
func flood(c net.Conn) *atomic.Int64 {
	var taken atomic.Int64
	go func() {
		for buf := make([]byte, 16<<10); ; {
			n, err := c.Write(buf)
			taken.Add(int64(n))
			if err != nil {
				return
			}
		}
	}()
	return &taken
}

func drain(c net.Conn) { go io.Copy(io.Discard, c) } //nolint:errcheck // it ends with the connection

func TestDelayIsAddedEachWay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink()
		near, far := relay(t, l)
		go io.Copy(far, far) //nolint:errcheck // it ends with the connection
		for _, delay := range []time.Duration{10 * time.Millisecond, 50 * time.Millisecond, 0} {
			l.set(Faults{Delay: delay})
			start := time.Now()
			send(t, near, "ping")
			expect(t, near, "ping")
			if got := time.Since(start); got != 2*delay {
				t.Errorf("a round trip took %v at a delay of %v", got, delay)
			}
		}
	})
}

func TestEndingADelayKeepsOrder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := linkWith(Faults{Delay: time.Second})
		near, far := relay(t, l)
		send(t, near, "first ")
		synctest.Wait()
		l.set(Faults{})
		send(t, near, "second")
		expect(t, far, "first second")
	})
}

func TestBandwidthIsSharedAndPushesBack(t *testing.T) {
	for _, f := range []Faults{{Bandwidth: 10e6}, {Bandwidth: 10e6, Delay: 50 * time.Millisecond}, {Bandwidth: 1000}} {
		synctest.Test(t, func(t *testing.T) {
			l := linkWith(f)
			for range 2 {
				near, far := relay(t, l)
				flood(near)
				drain(far)
			}
			time.Sleep(time.Second + f.Delay)
			synctest.Wait()
			if got := l.lanes[Forward].delivered.Load(); math.Abs(float64(got)/float64(f.Bandwidth)-1) > 0.005 {
				t.Errorf("%+v: delivered %d bytes in a second", f, got)
			}
			limit := int64((f.Delay+queueTime).Seconds()*float64(f.Bandwidth)) + 3*int64(f.readSize())
			if got := l.held.Load(); got > limit {
				t.Errorf("%+v: holds %d bytes, more than the link's %d", f, got, limit)
			}
		})
	}
}

func TestALongLinkIsWideButBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := linkWith(Faults{Delay: 50 * time.Millisecond})
		near, _ := relay(t, l)
		taken := flood(near)
		time.Sleep(time.Minute)
		if got := taken.Load(); got < maxHeld/2 || got > maxHeld {
			t.Errorf("took %d bytes that nobody read, want just under %d", got, maxHeld)
		}
	})
}

func TestAReceiverThatStopsReadingStopsTheSender(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, _ := relay(t, linkWith(Faults{Bandwidth: 1e6, Delay: 10 * time.Millisecond}))
		taken := flood(near)
		time.Sleep(time.Minute)
		if got := taken.Load(); got > 50_000 {
			t.Errorf("took %d bytes that nobody read", got)
		}
	})
}

func TestStallLosesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLink()
		near, far := relay(t, l)
		synctest.Wait()
		l.set(Faults{Stall: true})
		want := bytes.Repeat([]byte("0123456789"), 100_000)
		go near.Write(want) //nolint:errcheck // the comparison below covers it
		time.AfterFunc(time.Minute, func() {
			if held := l.held.Load(); held > blockSize {
				t.Errorf("read %d bytes while stalled", held)
			}
			l.set(Faults{})
		})
		start := time.Now()
		expect(t, far, string(want[:1]))
		if got := time.Since(start); got != time.Minute {
			t.Errorf("the first byte came after %v of a minute's stall", got)
		}
		expect(t, far, string(want[1:]))
	})
}

func TestDiscardSilencesAConnectionForGood(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := linkWith(Faults{Discard: true})
		near, far := relay(t, l)
		send(t, near, "lost")
		synctest.Wait()
		l.set(Faults{})
		send(t, near, "after the hole")
		near.Close()
		if err := far.SetReadDeadline(time.Now().Add(time.Hour)); err != nil {
			t.Fatal(err)
		}
		if n, err := far.Read(make([]byte, 1)); !isTimeout(err) {
			t.Errorf("read %d bytes, %v; want silence", n, err)
		}
		if got := l.discarded.Load(); got != 18 {
			t.Errorf("discarded %d bytes, want 18", got)
		}

		near, far = relay(t, l)
		send(t, near, "new")
		expect(t, far, "new")
	})
}
