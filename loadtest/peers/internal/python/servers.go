package python

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/nats-io/nats-server/v2/server"
)

// servers are what a run's programs connect to.
type servers struct {
	producers, consumers string // addresses
	stop                 func()
}

// startNodes starts one node for the producer and another for the consumers. Their clients wait
// for them.
func (b *Bench) startNodes(ctx context.Context, places int) (servers, error) {
	addrs, err := spareAddrs(4)
	if err != nil {
		return servers{}, err
	}
	dir, err := os.MkdirTemp("", "shuffled-peers-")
	if err != nil {
		return servers{}, err
	}
	var nodes []*exec.Cmd
	s := servers{producers: addrs[1], consumers: addrs[3], stop: func() {
		for _, node := range nodes {
			_ = node.Process.Kill() // it may have ended
			_ = node.Wait()
		}
		os.RemoveAll(dir)
	}}
	config := filepath.Join(dir, "nodes.yaml")
	err = os.WriteFile(config, fmt.Appendf(nil, "nodes: {a: {addr: %q, api: %q}, b: {addr: %q, api: %q}}\n"+
		"exchanges: {bench: {standing: true, route: load, workers: {b: %d}}}\n", addrs[0], addrs[1], addrs[2], addrs[3], places), 0o600)
	for _, name := range []string{"a", "b"} {
		node := exec.CommandContext(ctx, b.program("shuffled"), "serve", config, "--node", name)
		if err == nil {
			err = node.Start()
		}
		if err != nil {
			s.stop()
			return servers{}, err
		}
		nodes = append(nodes, node)
	}
	return s, nil
}

func spareAddrs(n int) (addrs []string, err error) {
	for range n {
		l, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer l.Close()
		addrs = append(addrs, l.Addr().String())
	}
	return addrs, nil
}

// startJetStream starts one server, in this process. So its records make one hop fewer than ours.
func startJetStream(context.Context, int) (servers, error) {
	dir, err := os.MkdirTemp("", "shuffled-peers-")
	if err != nil {
		return servers{}, err
	}
	srv, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, NoLog: true, NoSigs: true, JetStream: true, StoreDir: dir,
	})
	if err != nil {
		return servers{}, errors.Join(err, os.Remove(dir))
	}
	stop := func() {
		srv.Shutdown()
		srv.WaitForShutdown()
		os.RemoveAll(dir)
	}
	srv.Start()
	if !srv.ReadyForConnections(30 * time.Second) {
		stop()
		return servers{}, errors.New("the NATS server did not start")
	}
	return servers{producers: srv.ClientURL(), consumers: srv.ClientURL(), stop: stop}, nil
}
