//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"

	"golang.org/x/time/rate"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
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
	link  *link  // in front of a
}

func newSite(t *testing.T, settings string) *site {
	t.Helper()
	s := &site{t: t, dir: t.TempDir(), admin: spareAddr()}
	listen := spareAddr()
	s.link = newLink(t, listen, rate.Inf)
	putFile(t, s.dir, "nodes.yaml", fmt.Sprintf("nodes:\n  a: {addr: %q, listen: %q, admin: %q}\n  b: {addr: %q}\n%s\n",
		s.link.addr, listen, s.admin, spareAddr(), settings))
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
	args := "--json"
	if exit == 0 { // so no node is to time out, however slow the machine
		args += " --timeout 30s"
	}
	check(s.t, json.Unmarshal([]byte(s.command("status", args).exits(exit).stdout.String()), &cluster))
	return cluster
}
