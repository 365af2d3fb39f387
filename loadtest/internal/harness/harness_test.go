package harness

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"strings"
	"testing"
	"time"
)

// TestMain makes the test binary a child that echoes one message, and then does
// as its argument says.
func TestMain(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != "child" {
		os.Setenv("GORACE", "atexit_sleep_ms=0") // so that children end without delay
		os.Exit(m.Run())
	}
	limit := time.Hour
	if os.Args[2] == "brief" {
		limit = time.Millisecond
	}
	Serve(limit, func(_ context.Context, c *Conn) error {
		var text string
		if err := c.Expect("say", &text); err != nil {
			return err
		}
		if err := c.Send("said", text); err != nil {
			return err
		}
		if os.Args[2] == "fail" {
			return errors.New("no room")
		}
		select {}
	})
}

func echo(t *testing.T, c *Conn) {
	t.Helper()
	var got string
	if err := errors.Join(c.Send("say", "a\nb"), c.Expect("said", &got)); err != nil || got != "a\nb" {
		t.Fatalf("echo: %q, %v", got, err)
	}
}

func TestChildsErrorReachesItsParent(t *testing.T) {
	c, err := Start(t.Context(), "child", "fail")
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	echo(t, c.Conn)
	if _, err := c.Receive(); err == nil || err.Error() != "no room" {
		t.Errorf("got %v", err)
	}
}

func TestStuckChildEndsByItself(t *testing.T) {
	for _, mode := range []string{"stuck", "brief"} {
		p, err := spawn(t.Context(), "", []string{"child", mode})
		if err != nil {
			t.Fatal(err)
		}
		c := NewConn(p.stdout, p.stdin)
		if mode == "stuck" {
			echo(t, c)
			p.stdin.Close() // all that a parent's death does
		}
		if _, err := c.Receive(); !errors.Is(err, ErrGone) {
			t.Errorf("%s: got %v", mode, err)
		}
		p.stop()
	}
}

func TestAgentServesOnlyItsOwnVersionAndTakesItsChildrenAlong(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	ended := make(chan error, 1)
	go func() { ended <- Agent(ctx, l, func(Hosts) []string { return []string{"child", "stuck"} }) }()

	other, err := net.Dial("tcp", l.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer other.Close()
	if _, err := io.WriteString(other, "shuffled loadtest 1\n"); err != nil {
		t.Fatal(err)
	}
	if _, err := NewConn(other, other).Receive(); err == nil || !strings.Contains(err.Error(), "another version") {
		t.Errorf("another version got %v", err)
	}

	c, hosts, err := Dial(t.Context(), l.Addr().String())
	if err != nil || !hosts.There.IsLoopback() {
		t.Fatal(hosts, err)
	}
	defer c.Close()
	echo(t, c.Conn)
	stop()
	if _, err := c.Receive(); !errors.Is(err, ErrGone) {
		t.Errorf("after the agent's end: %v", err)
	}
	if err := <-ended; err != nil {
		t.Error(err)
	}
}
