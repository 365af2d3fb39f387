// Package worker is one node of a load test, in a process of its own. It owns
// the producers and consumers, which do the same work on every stack, and the
// stacks that carry their records: shuffled and its baselines. Starting nodes
// and judging what they report is left to package driver.
package worker

import (
	"context"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

const (
	// marker is the first argument of a worker process.
	marker = "--be-a-node"
	// lifetime ends a worker that its driver has forgotten.
	lifetime = scenario.MaxLength + 10*time.Minute
)

// A Stack carries one node's records. It calls Job.Meet, then Job.Begin, then
// runs the job's sources and sinks, and returns when they are all done. It
// closes nothing that another node may still need: the process ends once every
// node has reported.
type Stack func(context.Context, *Job) error

// Stacks returns the stacks that a scenario file can name.
func Stacks() map[string]Stack {
	return map[string]Stack{
		scenario.Shuffled:   runShuffled,
		scenario.TCP:        Stream(sendRaw, receiveRaw),
		scenario.Bufio:      Stream(SendBuffered, ReceiveBuffered),
		scenario.Creditless: runCreditless,
		scenario.File:       runFile,
	}
}

// Args returns the arguments that make this program a worker. It listens on the
// host here, and sends only to that and to the others given.
func Args(here netip.Addr, others ...netip.Addr) []string {
	args := []string{marker, here.String()}
	for _, host := range others {
		args = append(args, host.String())
	}
	return args
}

// Intercept runs a worker and exits, if this process was started with Args.
// Otherwise it returns. It is the first call of main, or of TestMain.
func Intercept(stacks map[string]Stack) {
	if len(os.Args) < 3 || os.Args[1] != marker {
		return
	}
	harness.Serve(lifetime, func(ctx context.Context, conn *harness.Conn) error {
		var hosts []netip.Addr
		for _, arg := range os.Args[2:] {
			if path, ok := strings.CutPrefix(arg, FolderArg); ok {
				folder = path
				continue
			}
			host, err := netip.ParseAddr(arg)
			if err != nil {
				return err
			}
			hosts = append(hosts, host)
		}
		return serve(ctx, conn, hosts, stacks)
	})
	os.Exit(0)
}

func serve(ctx context.Context, conn *harness.Conn, hosts []netip.Addr, stacks map[string]Stack) error {
	m, err := conn.Receive()
	for ; err == nil && m.Kind == KindClock; m, err = conn.Receive() {
		if err := conn.Send(KindClock, time.Now().UnixNano()); err != nil {
			return err
		}
	}
	if err != nil {
		return err
	}
	var a Assignment
	if err := m.Decode(KindAssign, &a); err != nil {
		return err
	}
	if err := a.Workload.Check(); err != nil {
		return err
	}
	stack := stacks[a.Workload.Stack]
	if stack == nil || !slices.Contains(a.Workload.Nodes(), a.Node) {
		return fmt.Errorf("there is no stack %q, or no node %q", a.Workload.Stack, a.Node)
	}
	job, err := newJob(ctx, conn, hosts, a)
	if err != nil {
		return err
	}
	if err := job.checkFolder(); err != nil {
		return err
	}
	if err := stack(ctx, job); err != nil {
		return err
	}
	return job.report()
}
