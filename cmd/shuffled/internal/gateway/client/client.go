// Package client is how shuffled send and shuffled receive use a standing exchange: through
// the nodes' api addresses, as any other program would. It owns connecting again, and what is
// sent again then.
package client

import (
	"context"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
)

const (
	dialTimeout = 3 * time.Second
	roundPause  = 100 * time.Millisecond // after every node has been tried
)

// Options say where an exchange is.
type Options struct {
	Config   *config.Config
	Exchange string
	Nodes    []string    // to try in turn
	TLS      *tls.Config // nil for plain addresses
}

// A conversation runs one stream, and calls accepted when the node has first answered.
type conversation func(ctx context.Context, service api.ExchangeClient, accepted func()) error

// persist runs conversations until one ends for good. It gives up when no node has accepted one
// for the config's start-wait, or later for its reconnect-wait.
func (o Options) persist(ctx context.Context, converse conversation) error {
	patience, since := o.Config.StartWait, time.Now()
	for failures, next := 0, rand.IntN(len(o.Nodes)); ; next++ {
		node, accepted := o.Config.Nodes[o.Nodes[next%len(o.Nodes)]], false
		err := o.attempt(ctx, node, converse, func() { accepted = true })
		failures++
		if accepted {
			patience, since, failures = o.Config.ReconnectWait, time.Now(), 0
		}
		refusal, fromNode := status.FromError(err)
		switch {
		case err == nil || !fromNode:
			return err
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case refusal.Code() != codes.Unavailable:
			return fmt.Errorf("node %q: %s", node.Name, refusal.Message())
		case failures == 0 || failures%len(o.Nodes) != 0:
		case time.Since(since) > patience:
			return fmt.Errorf("no node has taken a client for %v; node %q at %s: %s", patience, node.Name, node.APIAddr(), refusal.Message())
		case !wait.Sleep(ctx, roundPause):
			return context.Cause(ctx)
		}
	}
}

func (o Options) attempt(ctx context.Context, node *config.Node, converse conversation, accepted func()) error {
	security := insecure.NewCredentials()
	if o.TLS != nil {
		security = credentials.NewTLS(o.TLS)
	}
	conn, err := grpc.NewClient("passthrough:///"+node.APIAddr(),
		grpc.WithTransportCredentials(security), grpc.WithAuthority(node.Name), grpc.WithNoProxy(), grpc.WithDisableRetry(),
		grpc.WithConnectParams(grpc.ConnectParams{MinConnectTimeout: dialTimeout}),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 5 * time.Second}),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(gateway.MaxMessage)))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	return converse(ctx, api.NewExchangeClient(conn), accepted)
}

// forward passes on a stream's responses, and returns why it has ended.
func forward[Response any](ctx context.Context, receive func() (*Response, error), to chan<- *Response) error {
	for {
		response, err := receive()
		if err != nil {
			return err
		}
		select {
		case to <- response:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}
