// Command wordcount is a keyed job that changes its parallelism while it runs:
//
//	go run ./examples/wordcount
//
// This process runs two sources, which send words by key to counters that are
// processes of their own. It takes six checkpoints. At the third the job grows
// from four counters to six, and the counts of the keys that move follow them.
// Every checkpoint is compared with a count made in one place, and the last one
// is the result.
//
// The job has three exchanges: words from sources to counters, state from counter
// to counter, and snapshots from counters back to this process. It does not store
// its checkpoints, and so does not restart from one.
package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"strconv"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/transport"
)

const (
	sources     = 2
	before      = 4 // counters
	after       = 6
	groups      = 24
	checkpoints = 6
	rescaleAt   = 3

	mainNode = "main"
)

func counterNode(subtask int) string { return "counter-" + strconv.Itoa(subtask) }

func main() {
	var err error
	if isCounter() {
		err = runCounter(context.Background(), os.Args[2:])
	} else {
		err = runJob(context.Background(), 250_000, os.Stdout)
	}
	if err != nil {
		log.Fatal(err)
	}
}

func isCounter() bool { return len(os.Args) > 1 && os.Args[1] == "counter" }

// runJob has each source write so many words between checkpoints.
func runJob(ctx context.Context, words int, report io.Writer) error {
	node, err := transport.NewNode(transport.Config{Name: mainNode})
	if err != nil {
		return err
	}
	defer node.Close()

	// The first failure ends ctx, which aborts every subtask and kills the counters.
	tasks, ctx := errgroup.WithContext(ctx)
	c := &cluster{node: node, tasks: tasks}
	for subtask := range sources {
		tasks.Go(func() error { return runSource(ctx, c, subtask, words) })
	}
	tasks.Go(func() error { return checkSnapshots(ctx, node, words, report) })
	return tasks.Wait()
}

// A cluster starts counters as they are needed. mu guards addrs.
type cluster struct {
	node  *transport.Node
	tasks *errgroup.Group
	mu    sync.Mutex
	addrs []string
}

// counters returns the first n counters, and starts those that are not running.
func (c *cluster) counters(ctx context.Context, n int) ([]transport.Endpoint, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	var all []transport.Endpoint
	for subtask := range n {
		if subtask == len(c.addrs) {
			if err := c.start(ctx, subtask); err != nil {
				return nil, fmt.Errorf("starting %s: %w", counterNode(subtask), err)
			}
		}
		all = append(all, transport.Endpoint{Node: counterNode(subtask), Subtask: subtask})
	}
	return all, nil
}

// start gives a new counter the addresses of the earlier ones, and learns its own.
func (c *cluster) start(ctx context.Context, subtask int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	cmd := exec.CommandContext(ctx, self, append([]string{"counter"}, c.addrs...)...)
	cmd.Stderr = os.Stderr
	stdout, err := cmd.StdoutPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var addr string
	_, err = fmt.Fscanln(bufio.NewReader(stdout), &addr)
	c.tasks.Go(func() error {
		if err := cmd.Wait(); err != nil {
			return fmt.Errorf("%s: %w", counterNode(subtask), err)
		}
		return nil
	})
	if err != nil {
		return err
	}
	c.node.SetPeer(counterNode(subtask), addr)
	c.addrs = append(c.addrs, addr)
	return nil
}
