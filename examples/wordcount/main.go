// Command wordcount is a small stream engine, and one job that runs on it:
//
//	go run ./examples/wordcount
//
// It starts three worker processes, and prints their ids. Kill any of them at any time, and the
// result stays the same.
//
//	lines ──by load──► split ──by key──► count ──► join ◄── topics
//
// The job counts words in windows of event time, and joins each window with its topic. Its
// checkpoints overtake, and at one of them it grows from two counters to three.
//
//	job.go         the stages, and where they run
//	task.go        the main loops of sources and operators
//	checkpoint.go  saving and restoring
//	rescale.go     moving state between counters
//	worker.go      a process, which runs its part of each attempt
//	main.go        the coordinator, which starts an attempt whenever something has failed
package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"os/exec"
	"os/signal"
	"sync"
	"time"
)

const maxAttempts = 100

// A plan tells the workers to run an attempt. It travels on their standard input.
type plan struct {
	Attempt uint64
	From    checkpoint
	Addrs   map[string]string // by node
	Dir     string            // that all workers share, for checkpoints
	Delay   time.Duration     // that the last stage takes for each record
}

// A report is a worker's address when it starts, or else the outcome of an attempt.
type report struct {
	Addr    string
	Attempt uint64
	Err     string
	Result  []string

	node  string
	plans io.Writer
}

func main() {
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func isWorker() bool { return len(os.Args) == 3 && os.Args[1] == "worker" }

func run() error {
	if isWorker() {
		return runWorker(os.Args[2])
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "wordcount")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	result, err := coordinate(ctx, plan{Dir: dir, Delay: 10 * time.Millisecond}, func(node string, p *os.Process) {
		log.Printf("worker %s is process %d", node, p.Pid)
	})
	for _, line := range result {
		fmt.Println(line)
	}
	return err
}

// coordinate runs attempts until one has a result. It calls started for each process.
func coordinate(ctx context.Context, p plan, started func(string, *os.Process)) ([]string, error) {
	var supervisors sync.WaitGroup
	defer supervisors.Wait()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	reports := make(chan report)
	for _, node := range nodes {
		supervisors.Go(func() { stop(supervise(ctx, node, reports, started)) })
	}

	p.Addrs = map[string]string{}
	workers := map[string]io.Writer{}
	for p.Attempt < maxAttempts {
		var r report
		select {
		case r = <-reports:
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		switch {
		case r.Result != nil:
			return r.Result, nil
		case r.Addr != "":
			p.Addrs[r.node], workers[r.node] = r.Addr, r.plans
		case r.Attempt == p.Attempt:
			log.Printf("attempt %d has failed on worker %s: %s", r.Attempt, r.node, r.Err)
		default:
			continue // an earlier attempt is still dying
		}
		if len(workers) < len(nodes) {
			continue
		}
		p.Attempt, p.From = p.Attempt+1, lastCheckpoint(p.Dir)
		log.Printf("attempt %d starts from checkpoint %d", p.Attempt, p.From.Number)
		for _, w := range workers {
			_ = json.NewEncoder(w).Encode(p) // if it has died, its successor will cause another attempt
		}
	}
	return nil, fmt.Errorf("giving up after %d attempts", maxAttempts)
}

// supervise keeps a worker running, and passes its reports on.
func supervise(ctx context.Context, node string, reports chan<- report, started func(string, *os.Process)) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	for range maxAttempts {
		cmd := exec.CommandContext(ctx, self, "worker", node)
		cmd.Stderr = os.Stderr
		plans, err := cmd.StdinPipe()
		if err != nil {
			return err
		}
		stdout, err := cmd.StdoutPipe()
		if err != nil {
			return err
		}
		if err := cmd.Start(); err != nil {
			return err
		}
		started(node, cmd.Process)
		for lines := json.NewDecoder(stdout); ; {
			r := report{node: node, plans: plans}
			if lines.Decode(&r) != nil {
				break
			}
			select {
			case reports <- r:
			case <-ctx.Done():
			}
		}
		_ = cmd.Wait() // however it has ended, it is replaced
	}
	return fmt.Errorf("worker %s keeps dying", node)
}
