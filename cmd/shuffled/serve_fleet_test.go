//go:build unix

package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
)

// A fleet is a site whose nodes all have admin addresses, and whose config can change.
type fleet struct {
	site
	addrs   map[string]string // of each node, and under NAME/admin of its admin address
	running map[string]*child
}

func newFleet(t *testing.T, nodes, settings string) *fleet {
	t.Helper()
	f := &fleet{site: site{t: t, dir: t.TempDir()}, addrs: map[string]string{}, running: map[string]*child{}}
	f.configure("nodes.yaml", nodes, settings)
	return f
}

func (f *fleet) addr(name string) string {
	if f.addrs[name] == "" {
		f.addrs[name] = spareAddr()
	}
	return f.addrs[name]
}

// configure writes a config. A node given as x=b is called x, and has the addresses of b.
func (f *fleet) configure(file, nodes, settings string) {
	f.t.Helper()
	text := "nodes:\n"
	for node := range strings.FieldsSeq(nodes) {
		name, at, moved := strings.Cut(node, "=")
		if !moved {
			at = name
		}
		text += fmt.Sprintf("  %s: {addr: %q, admin: %q}\n", name, f.addr(at), f.addr(at+"/admin"))
	}
	putFile(f.t, f.dir, file, text+settings+"\n")
}

// program runs shuffled in the fleet's folder.
func (f *fleet) program(args ...string) *child {
	f.t.Helper()
	return prepare(f.t, f.dir, args...).start()
}

func (f *fleet) start(file, node string) *child {
	f.t.Helper()
	c := f.program("serve", file, "--node", node)
	c.await(c.stderr, `"ready"`, 1)
	f.running[node] = c
	return c
}

func (f *fleet) up(nodes string) {
	f.t.Helper()
	for node := range strings.FieldsSeq(nodes) {
		f.start("nodes.yaml", node)
	}
}

func (f *fleet) drain(node string) {
	f.t.Helper()
	f.command("drain", node).exits(0)
	f.running[node].exits(0)
}

func (f *fleet) kill(node string) {
	f.t.Helper()
	f.running[node].signal(syscall.SIGKILL)
	<-f.running[node].exited
}

// reload waits for the node to log a text once more.
func (f *fleet) reload(node, text string) {
	f.t.Helper()
	c := f.running[node]
	before := strings.Count(c.stderr.String(), text)
	c.signal(syscall.SIGHUP)
	c.await(c.stderr, text, before+1)
}

// answers waits until a path of a node's admin address has a status, and a text in its body.
func (f *fleet) answers(node, path string, status int, text string) {
	f.t.Helper()
	eventually(f.t, func() error {
		resp, err := http.Get("http://" + f.addr(node+"/admin") + path)
		if err != nil {
			return err
		}
		defer resp.Body.Close()
		body, err := io.ReadAll(resp.Body)
		if resp.StatusCode != status || !strings.Contains(string(body), text) {
			return fmt.Errorf("%s gives %d and %.2000q, want %d and %q", path, resp.StatusCode, body, status, text)
		}
		return err
	})
}

func (f *fleet) metricOf(node, name string) float64 {
	f.t.Helper()
	return (&site{t: f.t, admin: f.addr(node + "/admin")}).metric(name)
}

// survey is status, whichever nodes answer.
func (f *fleet) survey() (cluster admin.Cluster) {
	f.t.Helper()
	c := f.command("status", "--json")
	<-c.exited
	check(f.t, json.Unmarshal([]byte(c.stdout.String()), &cluster))
	return cluster
}

// until waits for a state of the cluster.
func (f *fleet) until(what string, holds func(admin.Cluster) bool) (cluster admin.Cluster) {
	f.t.Helper()
	eventually(f.t, func() error {
		if cluster = f.survey(); !holds(cluster) {
			return fmt.Errorf("waiting for %s, status has %+v", what, cluster)
		}
		return nil
	})
	return cluster
}

// A trickle is a sender that is given a numbered line about thirty times a second.
type trickle struct {
	*child
	stop func() (input string)
}

func newTrickle(c *child, format string) *trickle {
	stopping, input := make(chan struct{}), make(chan string, 1)
	go func() {
		var all strings.Builder
		defer func() { input <- all.String() }()
		defer c.stdin.Close()
		for n, tick := 0, time.Tick(30*time.Millisecond); ; n++ {
			line := numbered(format, n, n)
			if _, err := io.WriteString(c.stdin, line); err != nil {
				return
			}
			all.WriteString(line)
			select {
			case <-tick:
			case <-stopping:
				return
			}
		}
	}()
	return &trickle{c, sync.OnceValue(func() string {
		close(stopping)
		return <-input
	})}
}

// flows waits for more output.
func (tr *trickle) flows() *trickle {
	tr.t.Helper()
	tr.await(tr.stdout, "\n", strings.Count(tr.stdout.String(), "\n")+5)
	return tr
}

// finish checks that each line has had one answer, which is the line itself.
func (tr *trickle) finish(texts ...string) {
	tr.t.Helper()
	input := tr.stop()
	sameLines(tr.t, tr.exits(0, texts...).stdout.String(), input)
}
