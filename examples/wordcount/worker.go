package main

import (
	"context"
	"encoding/json"
	"os"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/transport"
)

// runWorker runs an attempt for each plan that it reads. Its node and its links outlive them.
func runWorker(name string) error {
	node, err := transport.NewNode(transport.Config{Name: name, Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer node.Close()
	plans, reports := json.NewDecoder(os.Stdin), json.NewEncoder(os.Stdout)
	if err := reports.Encode(report{Addr: node.Addr()}); err != nil {
		return err
	}

	stop := func() {}
	for {
		var p plan
		ended := plans.Decode(&p) != nil
		stop()
		if ended { // the coordinator has gone
			return nil
		}
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan struct{})
		stop = func() {
			cancel()
			<-done
		}
		go func() {
			defer close(done)
			if r := runAttempt(ctx, node, &p); r.Err != "" || r.Result != nil {
				_ = reports.Encode(r) // it fails only if the coordinator has gone
			}
		}()
	}
}

// runAttempt runs the subtasks that belong on this node. The first to fail aborts the others.
func runAttempt(ctx context.Context, node *transport.Node, p *plan) report {
	for peer, addr := range p.Addrs {
		if peer != node.Name() {
			node.SetPeer(peer, addr)
		}
	}
	r := report{Attempt: p.Attempt}
	tasks, ctx := errgroup.WithContext(ctx)
	for stage, run := range stages {
		for _, place := range placement[stage] {
			if place.Node != node.Name() {
				continue
			}
			tasks.Go(func() error {
				t := &task{ctx: ctx, node: node, plan: p, stage: stage, subtask: place.Subtask}
				defer t.close()
				err := run(t)
				if err == nil && stage == "join" {
					r.Result = t.state.Result
				}
				return err
			})
		}
	}
	if err := tasks.Wait(); err != nil {
		r.Err = err.Error()
	}
	return r
}
