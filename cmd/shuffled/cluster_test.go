//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/shuffled/shuffled/internal/cli/admin"
)

var portsTried atomic.Int64

// spareAddr returns a free address below the ports that the kernel hands out, so
// that it stays free until a node takes it.
func spareAddr() string {
	for {
		addr := fmt.Sprint("127.0.0.1:", 10_000+(int64(os.Getpid())*211+portsTried.Add(1))%20_000)
		if l, err := net.Listen("tcp", addr); err == nil {
			l.Close()
			return addr
		}
	}
}

// A site is a folder with a config for the nodes a and b.
type site struct {
	t     *testing.T
	dir   string
	admin string // a's
	relay *relay // in front of a
}

func newSite(t *testing.T, settings string) *site {
	t.Helper()
	s := &site{t: t, dir: t.TempDir(), admin: spareAddr()}
	listen := spareAddr()
	s.relay = newRelay(t, listen)
	putFile(t, s.dir, "nodes.yaml", fmt.Sprintf("nodes:\n  a: {addr: %q, listen: %q, admin: %q}\n  b: {addr: %q}\n%s\n",
		s.relay.Addr(), listen, s.admin, spareAddr(), settings))
	return s
}

func (s *site) command(name, args string) *child {
	s.t.Helper()
	return spawn(s.t, s.dir, append([]string{name, "nodes.yaml"}, strings.Fields(args)...)...)
}

func (s *site) serve(node string) *child {
	s.t.Helper()
	c := s.command("serve", "--node "+node)
	c.await(c.stderr, `"ready"`, 1)
	return c
}

func (s *site) send(args string) *child {
	s.t.Helper()
	return s.command("send", args)
}

func (s *site) status(exit int) (cluster admin.Cluster) {
	s.t.Helper()
	check(s.t, json.Unmarshal([]byte(s.command("status", "--json").exits(exit).stdout.String()), &cluster))
	return cluster
}

// A relay passes connections on, and can cut them.
type relay struct {
	net.Listener
	mu    sync.Mutex
	conns []net.Conn

	refusals atomic.Int64 // still to come, if positive
}

func newRelay(t *testing.T, target string) *relay {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	r := &relay{Listener: l}
	t.Cleanup(func() { r.Close(); r.cut() })
	pass := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // either way, it is over
		to.Close()
		from.Close()
	}
	go func() {
		for {
			near, err := l.Accept()
			if err != nil {
				return
			}
			if r.refusals.Add(-1) >= 0 {
				near.Close()
				continue
			}
			far, err := net.Dial("tcp", target)
			if err != nil {
				near.Close()
				continue
			}
			r.mu.Lock()
			r.conns = append(r.conns, near)
			r.mu.Unlock()
			go pass(near, far)
			go pass(far, near)
		}
	}()
	return r
}

// outage cuts the connections, turns so many new ones away, and waits for all to be back.
func (r *relay) outage(t *testing.T, attempts int64) {
	t.Helper()
	r.refusals.Store(attempts)
	cut := r.cut()
	eventually(t, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		if len(r.conns) < cut {
			return fmt.Errorf("%d of %d connections are back", len(r.conns), cut)
		}
		return nil
	})
}

func (r *relay) cut() (count int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, c := range r.conns {
		if c.Close() == nil {
			count++
		}
	}
	r.conns = nil
	return count
}
