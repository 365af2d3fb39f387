package driver

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// clockProbes is how often a remote clock is asked. The quickest answer counts.
const clockProbes = 9

var loopback = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// A node is the driver's end of a worker. One goroutine at a time uses it.
type node struct {
	*harness.Child
	name string
	// A remote node's clock is so far ahead of ours, to within half the round trip.
	ahead, roundTrip time.Duration

	report *worker.Report
	processed
}

func (n *node) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("node %s: %w", n.name, err)
}

// RemoteNodes returns the nodes of a workload that run behind the agent or the
// link, or the reason why it cannot be split that way.
func (o Options) RemoteNodes(w *scenario.Workload) ([]string, error) {
	if o.Agent == "" && o.Link == nil {
		return nil, nil
	}
	if o.Link != nil && w.Proxied() {
		return nil, errors.New("rtt, bandwidth and faults of links need a proxy on loopback; between namespaces, shape the link with --qdisc")
	}
	all, remote := w.Nodes(), o.Remote
	if len(remote) == 0 {
		remote = slices.DeleteFunc(w.Nodes(), func(name string) bool { return w.Producers[name] > 0 })
	}
	if len(remote) == 0 {
		remote = all[(len(all)+1)/2:]
	}
	for _, name := range remote {
		if !slices.Contains(all, name) {
			return nil, fmt.Errorf("there is no node %q to run remotely; the nodes are %s", name, strings.Join(all, ", "))
		}
		if w.Proxied() && len(w.SendsTo(name)) > 0 {
			return nil, fmt.Errorf("links are delayed, narrowed and broken on this host, so node %s, which sends, cannot be remote", name)
		}
	}
	return remote, nil
}

// startNodes returns the nodes in the order of their names. With an error it
// returns those that it has started.
func startNodes(ctx context.Context, w *scenario.Workload, o Options) (nodes []*node, err error) {
	remote, err := o.RemoteNodes(w)
	if err != nil {
		return nil, err
	}
	defer func() { slices.SortFunc(nodes, func(a, b *node) int { return strings.Compare(a.name, b.name) }) }()

	if o.Link != nil {
		return startAtEnds(ctx, w, o, remote)
	}
	// Remote nodes come first: reaching them shows which address is ours.
	hosts := harness.Hosts{Here: loopback, There: loopback}
	for _, name := range w.Nodes() {
		if !slices.Contains(remote, name) {
			continue
		}
		n := &node{name: name}
		if n.Child, hosts, err = harness.Dial(ctx, o.Agent); err != nil {
			return nodes, err
		}
		nodes = append(nodes, n)
		if err := n.readClock(); err != nil {
			return nodes, n.blame(err)
		}
	}
	for _, name := range w.Nodes() {
		if slices.Contains(remote, name) {
			continue
		}
		child, err := harness.StartProgram(ctx, o.program, o.args(hosts.Here, hosts.There, loopback)...) // proxies are on loopback
		if err != nil {
			return nodes, err
		}
		nodes = append(nodes, &node{Child: child, name: name})
	}
	return nodes, nil
}

// startAtEnds starts each node in one of the link's namespaces. Their messages to
// the driver go through pipes, so the link carries only records.
func startAtEnds(ctx context.Context, w *scenario.Workload, o Options, remote []string) (nodes []*node, err error) {
	for _, name := range w.Nodes() {
		here, there := o.Link[0], o.Link[1]
		if slices.Contains(remote, name) {
			here, there = there, here
		}
		n := &node{name: name}
		if err := here.Do(func() (err error) {
			n.Child, err = harness.StartProgram(ctx, o.program, o.args(here.Addr, there.Addr)...)
			return err
		}); err != nil {
			return nodes, err
		}
		nodes = append(nodes, n)
	}
	return nodes, nil
}

func (n *node) readClock() error {
	for i := range clockProbes {
		asked := time.Now()
		if err := n.Send(worker.KindClock, nil); err != nil {
			return err
		}
		var theirs int64
		if err := n.Expect(worker.KindClock, &theirs); err != nil {
			return err
		}
		if took := time.Since(asked); i == 0 || took < n.roundTrip {
			n.roundTrip, n.ahead = took, time.Duration(theirs-asked.Add(took/2).UnixNano())
		}
	}
	return nil
}

// issue returns, by node, assignments that hold only a certificate. The CA
// serves one run, and its key is gone when issue returns.
func issue(w *scenario.Workload) (map[string]worker.Assignment, error) {
	if !w.TLS {
		return nil, nil
	}
	dir, err := os.MkdirTemp("", "loadtest-certs-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	issued, err := certs.Issue(dir, certs.Order{Nodes: w.Nodes()})
	if err != nil {
		return nil, err
	}
	read := func(path string) (data []byte) {
		if err == nil {
			data, err = os.ReadFile(path)
		}
		return data
	}
	byNode := map[string]worker.Assignment{}
	for i, name := range w.Nodes() {
		ca, own := issued[0], issued[1+i]
		byNode[name] = worker.Assignment{CA: read(ca.Cert), Cert: read(own.Cert), Key: read(own.Key)}
	}
	return byNode, err
}
