package transport_test

import (
	"context"
	"crypto/tls"
	"net"
	"os"
	"testing"
	"time"

	"github.com/panjf2000/gnet/v2/pkg/logging"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// farAway is only ever claimed by pipes.
var farAway = &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1), Port: 7401}

type farListener struct{ net.Listener }

func (farListener) Addr() net.Addr { return farAway }

type farConn struct{ net.Conn }

func (farConn) RemoteAddr() net.Addr { return farAway }

func TestPlainTCPDoesNotListenBeyondLoopback(t *testing.T) {
	for _, cfg := range []transport.Config{{Listen: ":0"}, {Listen: "0.0.0.0:0"}, {Listen: "[::]:0"}, {Listener: farListener{}}} {
		fails(t, errorOf(transport.NewNode(cfg)), transport.ErrInvalid, "not a loopback address", "Config.TLS", "Config.Insecure")
	}
}

func TestOnlyTLSOrInsecureReachesBeyondLoopback(t *testing.T) {
	for _, way := range []string{"plain", "Insecure", "TLS"} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			secure := func(c *transport.Config) {
				if way == "TLS" {
					c.TLS = n.Authority().Config(c.Name)
				}
			}
			b := n.Node("b", secure, func(c *transport.Config) { c.Listener, c.Insecure = farListener{c.Listener}, way != "TLS" })
			a := n.Node("a", secure, func(c *transport.Config) {
				c.Insecure = way == "Insecure"
				c.Dial = func(ctx context.Context, addr string) (net.Conn, error) {
					conn, err := n.Dial(ctx, addr)
					return farConn{conn}, err
				}
			})
			out, in := n.Channel("x", a, b)
			if way != "plain" {
				n.Transfer(out, in, records("r", 10, 10))
				return
			}
			start := time.Now()
			fails(t, out.Finish(n.Ctx), transport.ErrInvalid, farAway.String(), "Config.Insecure")
			if waited, got := time.Since(start), b.Stats().Peers; waited > time.Second || len(got) > 0 {
				t.Errorf("it failed after %v, and the other node has met %+v", waited, got)
			}
		})
	}
}

func TestAPeerOnThisMachineIsReachedByAnyOfItsNames(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	_, port, err := net.SplitHostPort(n.Node("b").Addr())
	check(t, err)
	for _, host := range []string{"localhost", "", "0.0.0.0"} {
		node, err := transport.NewNode(transport.Config{Peers: map[string]string{"b": net.JoinHostPort(host, port)}})
		check(t, err)
		check(t, node.Connect(n.Ctx, "b"))
		check(t, node.Close())
	}
}

func TestASlowLookUpIsNotTakenForAPeerThatIsDown(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		n.Node("b")
		a := n.Node("a", func(c *transport.Config) {
			c.Peers["b"] = "b.test:7401"
			c.Dial = func(ctx context.Context, _ string) (net.Conn, error) {
				select {
				case <-time.After(11 * time.Second): // two name servers are down
					return n.Dial(ctx, n.Addr("b"))
				case <-ctx.Done():
					return nil, ctx.Err()
				}
			}
		})
		check(t, a.Connect(n.Ctx, "b"))
	})
}

func TestADialThatRunsOutOfTimeKeepsItsCause(t *testing.T) {
	for cause, dial := range map[error]func(context.Context, string) (net.Conn, error){
		errReason: func(ctx context.Context, _ string) (net.Conn, error) {
			<-ctx.Done()
			return nil, errReason
		},
		os.ErrDeadlineExceeded: func(context.Context, string) (net.Conn, error) {
			silent, _ := net.Pipe()
			return silent, nil
		},
	} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			a := n.Node("a", func(c *transport.Config) { c.Dial = dial })
			ctx, cancel := context.WithTimeout(n.Ctx, 7*time.Second)
			defer cancel()
			fails(t, a.Connect(ctx, "b"), cause)
		})
	}
}

func TestACertificateThatThePeerRefusesIsAMismatch(t *testing.T) {
	for name, change := range map[string]func(*tls.Config){
		"withheld": func(*tls.Config) {},
		"unknown": func(c *tls.Config) {
			c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.Certificates[0], nil }
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := testnet.New(t, testnet.TLS)
			n.Node("b")
			a := n.Node("a", func(c *transport.Config) {
				c.TLS.Certificates = testnet.NewAuthority(t).Config("a").Certificates
				change(c.TLS)
			})
			fails(t, a.Connect(n.Ctx, "b"), transport.ErrMismatch, "certificate")
		})
	}
}

type ownLogger struct {
	logging.Logger
	t *testing.T
}

func (l ownLogger) Infof(format string, _ ...any) { l.t.Errorf("the program's logger got %q", format) }

func TestTheProgramKeepsItsOwnGnetLogger(t *testing.T) {
	before, flusher := logging.GetDefaultLogger(), logging.GetDefaultFlusher()
	defer logging.SetDefaultLoggerAndFlusher(before, flusher)
	own := ownLogger{before, t}
	logging.SetDefaultLoggerAndFlusher(own, func() error { return errReason })
	n := testnet.New(t, testnet.EventLoop)
	a, b := n.Pair()
	out, in := n.Channel("x", a, b)
	n.Transfer(out, in, records("r", 1, 1))
	if got, flush := logging.GetDefaultLogger(), logging.GetDefaultFlusher(); got != own || flush == nil {
		t.Errorf("gnet's logger is now a %T", got)
	}
}
