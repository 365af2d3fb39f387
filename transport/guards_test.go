package transport_test

import (
	"bytes"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/credit"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/internal/codec"
	"github.com/shuffled/shuffled/transport/internal/wire"
)

// stillServes checks that node b works for an honest peer.
func stillServes(n *testnet.Net, b *transport.Node) {
	out, in := n.Channel("honest", n.Node("a"), b)
	n.Transfer(out, in, records("r", 50, 1000))
}

type (
	frames = []wire.Frame
	// A breach is what a peer sends after it has opened one channel, and a word of the error.
	breach struct {
		frames frames
		word   string
	}
)

func breaches() map[string]breach {
	open := func(exchange string, id uint32) wire.Frame {
		return wire.Open{Exchange: exchange, Consumers: []int32{0}}.Frame(id)
	}
	with := func(f wire.Frame, change func(*wire.Frame)) wire.Frame {
		change(&f)
		return f
	}
	fragment := with(dataFrame("part", 100), func(f *wire.Frame) { f.Flags = wire.FlagFragment })
	bomb := func(id codec.ID) frames {
		packed := bytes.Clone(new(codec.Compressor).Compress(id, make([]byte, 1<<20)))
		return frames{{Kind: wire.KindData, ID: 1, Codec: uint8(id), Size: 4096, Count: 1, Payload: packed}}
	}
	custom := on(1, wire.Event{Type: wire.EventCustom, Data: make([]byte, 3000)}.Frame())
	bundle := func(payload string, count uint32) wire.Frame {
		return with(dataFrame(payload, count), func(f *wire.Frame) { f.Kind = wire.KindBundle })
	}
	return map[string]breach{
		"frame over the buffer":          {frames{dataFrame(strings.Repeat("x", bufferSize+1), 1)}, "32769 bytes"},
		"s2 larger than stated":          {bomb(codec.S2), "decompressing"},
		"zstd larger than stated":        {bomb(codec.Zstd), "decompressing"},
		"record past its frame":          {frames{dataFrame("\x7fshort", 1)}, "does not hold the records"},
		"bytes after the records":        {frames{dataFrame("\x01a\x01b", 1)}, "does not hold the records"},
		"event inside a record":          {frames{fragment, custom}, "has no place"},
		"end inside a record":            {frames{fragment, on(1, wire.End(1))}, "ends channel 1"},
		"wrong count at the end":         {frames{on(1, wire.End(5))}, "after 5 records"},
		"event window overrun":           {frames{custom, custom}, "event window"},
		"event over the limit":           {frames{on(1, wire.Event{Type: wire.EventCustom, Data: make([]byte, wire.MaxEvent+1)}.Frame())}, "over the limit"},
		"name over the limit":            {frames{open(strings.Repeat("x", 256), 2)}, "malformed"},
		"channel opened twice":           {frames{open("y", 1)}, "opens channel 1"},
		"channel never opened":           {frames{on(9, wire.End(0))}, "never opened"},
		"ack of the future":              {frames{wire.Ack{Received: 1000}.Frame(0)}, "acknowledges 1000"},
		"backlog over a buffer":          {frames{wire.Backlog{Need: 1 << 40}.Frame(1)}, "for one frame"},
		"unknown flag":                   {frames{with(custom, func(f *wire.Frame) { f.Flags = 0x80 })}, "unknown flags"},
		"unknown kind":                   {frames{{}}, "unknown kind"},
		"credit overrun":                 {frames{dataFrame(strings.Repeat("\x01a", wire.HeadStart+1), wire.HeadStart+1)}, "credit overrun"},
		"bundle for an unknown consumer": {frames{bundle("\x01\x00\x05\x00a", 1)}, "unknown consumer"},
		"bundle over the credit":         {frames{bundle(strings.Repeat("\x01\x00\x00\x00a", wire.HeadStart), wire.HeadStart), bundle("\x00\x00\x00\x00", 1)}, "credit overrun"},
		"length past the bundle":         {frames{bundle("\x7f\x00\x00\x00short", 1)}, "past the end of its bundle"},
		"head past the bundle":           {frames{bundle("\x00\x00\x00", 1)}, "past the end of its bundle"},
		"bundle with a wrong count":      {frames{bundle("\x01\x00\x00\x00a", 2)}, "does not hold the records"},
		"bundle larger than stated":      {frames{with(bomb(codec.S2)[0], func(f *wire.Frame) { f.Kind = wire.KindBundle })}, "decompressing"},
		"slot beyond the trunk":          {frames{with(custom, func(f *wire.Frame) { f.Slot = 3 })}, "unknown consumer"},
		"more counts than channels":      {frames{on(1, wire.End(0, 0))}, "with 2 counts"},
		"account never opened":           {frames{wire.Backlog{Need: 64}.Frame(9)}, "never opened"},
		"mark for no channel":            {frames{{Kind: wire.KindMarks, Payload: (&wire.Mark{Trunk: 9}).Append(nil)}}, "never opened"},
		"mark cut short":                 {frames{{Kind: wire.KindMarks, Payload: []byte{1, 0}}}, "a mark"},
		"grant cut short":                {frames{{Kind: wire.KindGrants, Payload: []byte{1, 0}}}, "a grant"},
	}
}

func TestAPeerThatBreaksTheProtocolIsCutOffAndHarmsNoOther(t *testing.T) {
	for name, c := range breaches() {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, []testnet.Kind{testnet.EventLoop, testnet.Pipe}, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				honest, atB := n.Channel("honest", a, b)
				untilOpen(t, honest)
				in := n.Input(b, transport.InputConfig{})
				p := newRawPeer(t, n)
				p.open("x")
				p.send(c.frames...)
				if len(c.frames) > 1 { // reading would return credit and window
					untilHungUp(t, p.conn)
				}
				fails(t, n.Receive(in).Err(), transport.ErrProtocol, `node "d"`, c.word)
				untilHungUp(t, p.conn)
				n.Transfer(honest, atB, records("r", 20, 1000))
				if links := testnet.Link(a, "b").Connections; links != 1 {
					t.Errorf("the honest peer needed %d connections", links)
				}
			})
		})
	}
}

func TestARecordOverTheLimitIsRefusedBeforeMemoryIsSpent(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	b := n.Node("b")
	in := n.Input(b, transport.InputConfig{})
	p := newRawPeer(t, n)
	p.open("x")
	first := dataFrame("part", 1<<32-1)
	first.Flags = wire.FlagFragment
	p.send(first)
	refusal := p.await(wire.KindRefuse)
	fails(t, n.Receive(in).Err(), transport.ErrTooLarge, "4294967295")
	if s := b.Stats(); refusal.Abort().Code != wire.CodeTooLarge || s.Pool.Allocated+s.LargeBytes > 0 {
		t.Errorf("the node says %+v and holds %+v", refusal.Abort(), s)
	}
}

func TestAStrangerThatSendsGarbageIsHungUpOn(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		b := n.Node("b")
		hello := helloFrom("d")
		damaged := hello.Append(nil)
		damaged[20]++
		for _, garbage := range [][]byte{[]byte("GET / HTTP/1.1\r\n\r\n"), []byte("SHFL\xff\xff"), damaged, make([]byte, 100)} {
			conn := dialRaw(t, n)
			_, _ = conn.Write(garbage) // it may be cut short
			untilHungUp(t, conn)
		}
		if peers := b.Stats().Peers; len(peers) > 0 {
			t.Errorf("the node keeps %+v", peers)
		}
		stillServes(n, b)
	})
}

func TestAHelloThatDoesNotFitIsRefusedWithTheReason(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	n.Node("b")
	for word, change := range map[string]func(*wire.Hello){
		`"d" speaks version 2 of the protocol, and node "b" speaks version 3`: func(h *wire.Hello) { h.Version = 2 },
		`wants node "c"`:      func(h *wire.Hello) { h.To = "c" },
		"two nodes are named": func(h *wire.Hello) { h.From = "b" },
		"no incarnation":      func(h *wire.Hello) { h.Incarnation = 0 },
	} {
		hello, conn := helloFrom("d"), dialRaw(t, n)
		change(&hello)
		reply, err := greet(conn, hello)
		if check(t, err); reply.Status != wire.StatusRefused || !strings.Contains(reply.Reason, word) {
			t.Errorf("got %+v, want a refusal that says %q", reply, word)
		}
		untilHungUp(t, conn)
	}
}

// boundless opens an output to a raw peer, which grants it all the credit that there is.
func boundless(t *testing.T, n *testnet.Net, b *transport.Node) (*rawPeer, *transport.Output) {
	t.Helper()
	p := newRawPeer(t, n)
	out := n.Output(b, transport.OutputConfig{To: []transport.Endpoint{{Node: "d"}}})
	p.await(wire.KindOpen)
	all := credit.Amount{Bytes: 1 << 60, Records: 1 << 60}
	p.send(marksFrame(wire.Mark{Trunk: 1, Account: 1, Flags: wire.MarkAccept}), grantFrame(wire.Grant{Account: 1, Limit: all, Window: all}))
	return p, out
}

func TestAPeerThatTalksAndNeverReadsIsCutOffInTime(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		p, out := boundless(t, n, n.Node("b"))
		start := time.Now()
		p.heartbeat(n, wire.FlagAckNow, time.Second)
		fails(t, flood(n, out, 20_000).Err(), transport.ErrProtocol, "does not read")
		tookAbout(t, start, 40*time.Second)
	})
}

func TestAPeerThatNeverReadsLeavesFewBytesUnsent(t *testing.T) {
	testnet.Each(t, []testnet.Kind{testnet.EventLoop, testnet.Pipe}, func(t *testing.T, n *testnet.Net) {
		b := n.Node("b", buffers(64), tinySockets(n), lowMarks, func(c *transport.Config) { c.LivenessTimeout = time.Hour })
		p, out := boundless(t, n, b)
		flood(n, out, 20_000)
		untilStuck(t, out)
		for range 5000 { // whose answers would take twice the slack
			p.send(wire.Ack{Received: p.received}.Frame(wire.FlagAckNow))
		}
		p.send((&wire.Abort{Reason: "that is all"}).Frame(wire.KindRefuse), marksFrame(wire.Mark{Trunk: 1, Flags: wire.MarkRefused}))
		until(t, "the node has read them", func() bool { return out.Err() != nil })
		if link := testnet.Link(b, "d"); max(link.Unsent, link.PeakUnsent) > 16<<10+bufferSize+65<<10 {
			t.Errorf("the link has %+v", link)
		}
		p.conn.Close()
	})
}

// Each recall is owed a Return, which stays in the log until it is acknowledged.
func TestAPeerThatAsksForAnswersAndAcknowledgesNoneIsCutOffAtOnce(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		p, out := boundless(t, n, n.Node("b", func(c *transport.Config) { c.MaxChannels = 8 }))
		recalls := make(frames, 1<<16+1000)
		for epoch := range recalls {
			recalls[epoch] = grantFrame(wire.Grant{Account: 1, Flags: wire.GrantRecall, Epoch: uint64(epoch)})
		}
		p.send(recalls...)
		synctest.Wait()
		fails(t, out.Err(), transport.ErrProtocol, "unacknowledged")
	})
}

func TestChannelsAndEarlyOpensPerPeerAreLimited(t *testing.T) {
	testnet.Each(t, testnet.Remote, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair(func(c *transport.Config) { c.MaxChannels = 8 })
		early := n.Output(a, transport.OutputConfig{Exchange: "early", To: to(b, 5)})
		fails(t, flood(n, early, 10).Err(), transport.ErrLimit, "at most 4 channels", "wait")
		for i := range 9 {
			n.Input(b, transport.InputConfig{Subtask: i})
		}
		many := n.Output(a, transport.OutputConfig{To: to(b, 9)})
		fails(t, flood(n, many, 10).Err(), transport.ErrLimit, "at most 8 channels")
		out, in := n.Channel("after", a, b)
		n.Transfer(out, in, records("r", 10, 10))
	})
}

func TestUnfinishedHandshakesAreLimitedInNumberAndTime(t *testing.T) {
	const limit, extra = 256, 10
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		b := n.Node("b")
		start := time.Now()
		var idlers []*testnet.Task
		for range limit + extra {
			conn := dialRaw(t, n)
			idlers = append(idlers, n.Go(func() error { return errorOf(conn.Read(make([]byte, 1))) }))
		}
		synctest.Wait()
		if oldest := slices.IndexFunc(idlers, (*testnet.Task).Running); oldest != extra {
			t.Errorf("the oldest %d were pushed out, want %d", oldest, extra)
		}
		stillServes(n, b)
		for _, idler := range idlers {
			_ = idler.Err() // returns once the node has hung up
		}
		tookAbout(t, start, 5*time.Second)
	})
}

// exhaustedListener fails as a process does that has no descriptors left.
type exhaustedListener struct {
	net.Listener
	failures atomic.Int32
}

func (l *exhaustedListener) Accept() (net.Conn, error) {
	if l.failures.Add(-1) >= 0 {
		return nil, fmt.Errorf("accept: %w", syscall.EMFILE)
	}
	return l.Listener.Accept()
}

func TestAcceptErrorsNeitherStopANodeNorMakeItSpin(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		l := new(exhaustedListener)
		l.failures.Store(20)
		start := time.Now()
		stillServes(n, n.Node("b", func(c *transport.Config) { l.Listener, c.Listener = c.Listener, l }))
		if took := time.Since(start); took < time.Second {
			t.Errorf("20 failures took only %v", took)
		}
	})
}

func TestTLSLetsNoStrangerIn(t *testing.T) {
	n := testnet.New(t, testnet.TLS)
	b := n.Node("b")
	for name, change := range map[string]func(*tls.Config){
		"no certificate":    func(c *tls.Config) { c.Certificates = nil },
		"another authority": func(c *tls.Config) { c.Certificates = testnet.NewAuthority(t).Config("d").Certificates },
		"another name":      func(c *tls.Config) { c.Certificates = n.Authority().Config("c").Certificates },
		"TLS 1.2":           func(c *tls.Config) { c.MaxVersion = tls.VersionTLS12 },
		"a true friend":     nil,
	} {
		cfg := n.Authority().Config("d")
		if cfg.ServerName = "b"; change != nil {
			change(cfg)
		}
		// Left to itself, the client would withhold a certificate of the wrong authority.
		cfg.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			return &append(cfg.Certificates, tls.Certificate{})[0], nil
		}
		reply, err := greet(tls.Client(dialRaw(t, n), cfg), helloFrom("d"))
		if admitted := err == nil && reply.Status == wire.StatusOK; admitted != (change == nil) {
			t.Errorf("%s: got %+v, %v", name, reply, err)
		}
	}
	if _, err := greet(dialRaw(t, n), helloFrom("d")); err == nil {
		t.Error("the node answers without TLS")
	}
	if links := testnet.Link(b, "d").Connections; links != 1 {
		t.Errorf("%d connections were let in", links)
	}
	stillServes(n, b)
}

func TestANodeWithTheWrongCertificateFailsByName(t *testing.T) {
	for name, c := range map[string]struct {
		node, certifiedAs string
		foreign           bool
		word              string
	}{
		"the dialler has another's name":  {"a", "c", false, "valid for c, not a"},
		"the listener has another's name": {"b", "c", false, "valid for c, not b"},
		"the listener is a stranger":      {"b", "b", true, "unknown authority"},
	} {
		t.Run(name, func(t *testing.T) {
			n := testnet.New(t, testnet.TLS)
			authority := n.Authority()
			if c.foreign {
				authority = testnet.NewAuthority(t)
			}
			a, b := n.Pair(func(cfg *transport.Config) {
				if cfg.Name == c.node {
					cfg.TLS.Certificates = authority.Config(c.certifiedAs).Certificates
				}
			})
			out, _ := n.Channel("x", a, b)
			fails(t, out.Finish(n.Ctx), transport.ErrMismatch, c.word)
		})
	}
}

func TestTLSOnOneSideOnlyIsNamedAsALikelyCause(t *testing.T) {
	for _, plain := range []string{"a", "b"} {
		t.Run(plain+" is plain", func(t *testing.T) {
			n := testnet.New(t, testnet.TLS)
			a, b := n.Pair(func(c *transport.Config) {
				if c.Name == plain {
					c.TLS = nil
				}
			})
			n.Channel("x", a, b)
			until(t, "a dial has failed", func() bool { return testnet.Link(a, "b").Err != nil })
			if err := testnet.Link(a, "b").Err; !strings.Contains(err.Error(), "only one side uses TLS") {
				t.Errorf("got %v", err)
			}
		})
	}
}

// A resumed session would skip the caller's own check, such as one for revocation.
func TestEveryTLSConnectionVerifiesCertificatesAfresh(t *testing.T) {
	testnet.Each(t, []testnet.Kind{testnet.TLS, testnet.PipeTLS}, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		var checks atomic.Int32
		a, b := n.Pair(func(c *transport.Config) {
			c.TLS.ClientSessionCache = tls.NewLRUClientSessionCache(1)
			c.TLS.VerifyPeerCertificate = func([][]byte, [][]*x509.Certificate) error {
				checks.Add(1)
				return nil
			}
		})
		out, in := n.Channel("x", a, b)
		untilOpen(t, out)
		relay.Cut()
		if n.Transfer(out, in, records("r", 10, 10)); checks.Load() < 4 {
			t.Errorf("two connections made %d checks", checks.Load())
		}
	})
}
