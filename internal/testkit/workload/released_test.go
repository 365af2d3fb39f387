package main

import (
	"crypto/ed25519"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/released"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// The nodes of a mixed pair. Only "a" dials, through a relay, and either may be the old one.
const dialler, listener = "a", "b"

// A pair is a node of today's code, and a process with one of the first release.
type pair struct {
	t     *testing.T
	n     *testnet.Net
	relay *testnet.Relay
	node  *transport.Node

	old   *exec.Cmd
	stdin io.WriteCloser
	hear  *json.Decoder
}

func startPair(t *testing.T, program string, kind testnet.Kind, old string, p *plan) *pair {
	dir := t.TempDir()
	n := testnet.New(t, kind)
	m := &pair{t: t, n: n, relay: n.Relay(listener), old: exec.Command(program)}
	deadline, _ := n.Ctx.Deadline()
	s, today := setup{Plan: *p, Name: old, Listen: n.Addr(old), Patience: time.Until(deadline)}, dialler
	if old == dialler {
		today = listener
		n.Node("c", func(c *transport.Config) { s.Peers = map[string]string{today: c.Peers[today]} }) // only to learn the relay's address
	}
	m.node = n.Node(today, p.tune, func(c *transport.Config) {
		if c.SpillDir = dir; c.TLS != nil {
			own := n.Authority().Config(old).Certificates[0]
			s.Certificate, s.Key, s.Trusted = own.Certificate[0], own.PrivateKey.(ed25519.PrivateKey), c.TLS.Certificates[0].Certificate[0]
			// The old node trusts the certificate and not its authority, so it would be withheld.
			c.TLS.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &c.TLS.Certificates[0], nil }
		}
	})
	stdout, err := m.old.StdoutPipe()
	testnet.Check(t, err)
	m.stdin, err = m.old.StdinPipe()
	testnet.Check(t, err)
	m.old.Stderr, m.hear = t.Output(), json.NewDecoder(stdout)
	testnet.Check(t, m.old.Start())
	t.Cleanup(func() {
		_ = m.old.Process.Kill() // it has usually ended
		_ = m.old.Wait()
	})
	m.say(s)
	if today == dialler {
		testnet.Check(t, m.node.Connect(n.Ctx, old))
	}
	return m
}

func (m *pair) say(v any) { testnet.Check(m.t, json.NewEncoder(m.stdin).Encode(v)) }

// run returns the old node's result, after today's has done its part.
func (m *pair) run(ours func()) (r result) {
	testnet.Check(m.t, m.hear.Decode(new(string)))
	ours()
	testnet.Check(m.t, m.hear.Decode(&r))
	m.stdin.Close()
	testnet.Check(m.t, m.old.Wait())
	return r
}

func runPair(t *testing.T, program string, kind testnet.Kind, old string, cuts bool, p *plan) *job {
	m, fault := startPair(t, program, kind, old, p), func() {}
	if cuts {
		fault = m.relay.Cut
	}
	j, err := start(m.n.Ctx, m.node, p, fault)
	testnet.Check(t, err)
	j.awaitOpen()
	var ours result
	theirs := m.run(func() {
		m.say("go")
		j.letGo()
		ours = j.wait()
	})
	verify(t, p, ours, theirs)
	return j
}

// bothWays has each exchange run from a to b, and from b to a.
func bothWays(p plan, producers, consumers int, exchanges ...exchange) *plan {
	for _, x := range exchanges {
		for _, way := range [][2]string{{dialler, listener}, {listener, dialler}} {
			x.Name, x.Producers, x.Consumers = fmt.Sprint("x", len(p.Exchanges)), slices.Repeat(way[:1], producers), slices.Repeat(way[1:], consumers)
			p.Exchanges = append(p.Exchanges, x)
		}
	}
	return &p
}

func TestNodesOfTheFirstReleaseWorkWithTodays(t *testing.T) {
	program := released.BuildAgainst(t, "internal/testkit/workload")
	const size = 4 << 10
	small, all := []int{4, 20, 300}, []int{4, 20, 20, 200, 200, 900, size - 2, size, 3*size + 1}
	everything := func(x exchange) exchange {
		x.Events, x.Pause, x.Batch, x.Defer, x.Sync = true, true, true, true, true
		return x
	}
	features := []exchange{
		{Route: byKey, Records: 1000, Sizes: small},
		{Route: broadcast, Records: 110, Sizes: all, Compression: transport.S2, Events: true},
		{Route: byLoad, Records: 200, Sizes: all, Compression: transport.Zstd, Sync: true},
		everything(exchange{Route: keyAndAll, Records: 110, Sizes: all}),
		everything(exchange{Route: byLoad, Records: 110, Sizes: all, Mishap: consumerLeaves}),
		everything(exchange{Route: byLoad, Records: 110, Sizes: all, Reroute: true, Mishap: consumerAborts}),
		{Route: byKey, Records: 200, Sizes: all, Mishap: consumerStops},
		{Route: byKey, Records: 110, Sizes: small, Mishap: producerAborts},
		{Route: byKey, Records: 110, Sizes: small, Mishap: consumerAborts},
	}
	wide := []exchange{everything(exchange{Route: keyAndAll, Records: 52, Sizes: all[:8]}), {Route: byKey, Records: 110, Sizes: small}}
	for _, c := range []struct {
		name string
		kind testnet.Kind
		old  string
		cuts bool
		plan *plan
	}{
		{"every feature", testnet.EventLoop, listener, false, bothWays(plan{BufferSize: size, Spare: 1000}, 2, 3, features...)},
		{"with checksums and cuts", testnet.EventLoop, dialler, true, bothWays(plan{BufferSize: size, Spare: 50, Checksums: true}, 2, 3, features...)},
		{"with TLS, cuts and the least memory", testnet.TLS, listener, true, bothWays(plan{BufferSize: size}, 2, 3, features...)},
		{"many channels in the least memory", testnet.TLS, dialler, false, bothWays(plan{BufferSize: size}, 17, 20, wide...)},
	} {
		t.Run(c.name, func(t *testing.T) { runPair(t, program, c.kind, c.old, c.cuts, c.plan) })
	}
	for seed := range *seeds / 4 {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			r := rand.New(rand.NewPCG(seed, 2))
			runPair(t, program, testnet.EventLoop, pick(r, dialler, listener), r.IntN(2) == 0, randomPlan(r, dialler, listener))
		})
	}

	t.Run("an old consumer need not know of spilling", func(t *testing.T) {
		p := bothWays(plan{BufferSize: size}, 1, 3, exchange{Route: keyAndAll, Records: 1000, Sizes: all, Events: true, Spill: true})
		if j := runPair(t, program, testnet.EventLoop, listener, true, p); j.outputs[0].Stats().Spilled == 0 {
			t.Error("nothing has gone to disk")
		}
	})
	t.Run("a replay from an old node fails by name", func(t *testing.T) {
		m := startPair(t, program, testnet.EventLoop, listener, &plan{BufferSize: size, Spare: 8})
		in, err := m.node.OpenReplay(m.n.Ctx, transport.InputConfig{Exchange: "x"}, []transport.Source{{Node: listener}})
		testnet.Check(t, err)
		defer in.Close()
		testnet.Fails(t, m.n.Receive(in).Err(), transport.ErrMismatch, "kept outputs", `node "b" speaks version 1`)
	})
	t.Run("an output with an attempt fails by name at the open", func(t *testing.T) {
		m, ready := startPair(t, program, testnet.EventLoop, listener, &plan{BufferSize: size, Spare: 8}), make(chan struct{}, 1)
		out := m.n.Output(m.node, transport.OutputConfig{Attempt: 1, To: []transport.Endpoint{{Node: listener}}, Ready: ready})
		for out.Err() == nil {
			<-ready
		}
		testnet.Fails(t, out.Err(), transport.ErrMismatch, "attempts", `node "b" speaks version 1`)
	})
	// The input itself goes on waiting, since that producer may be left over from an earlier run.
	t.Run("an input with an attempt refuses an old producer by name", func(t *testing.T) {
		x := exchange{Name: "x", Producers: []string{listener}, Consumers: []string{dialler}, Route: byKey, Records: 1, Sizes: small}
		m := startPair(t, program, testnet.EventLoop, listener, &plan{BufferSize: size, Exchanges: []exchange{x}})
		m.n.Input(m.node, transport.InputConfig{Attempt: 1})
		if got := m.run(func() { m.say("go") }).Errors; len(got) != 1 || !strings.Contains(got[0], `attempt 1 of exchange "x"`) {
			t.Errorf("the old producer reports %q", got)
		}
	})
}
