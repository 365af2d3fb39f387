package gateway

import (
	"context"
	"crypto/tls"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/net/netutil"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/experimental"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"
	"google.golang.org/grpc/reflection"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/yamlfile"
	"github.com/shuffled/shuffled/transport"
)

// Options describe a gateway.
type Options struct {
	Config *config.Config
	Node   *transport.Node // one of Config's, with the others as its peers
	TLS    *tls.Config     // nil for a plain address
	Logger *slog.Logger
}

// A Gateway serves one node's api address. Its methods are safe for concurrent use. A nil
// Gateway stands for a node that has no such address.
type Gateway struct {
	node    *transport.Node
	log     *slog.Logger
	budget  budget
	server  *grpc.Server
	health  *health.Server
	addr    string
	streams atomic.Int64
	stop    context.CancelFunc
	tasks   sync.WaitGroup

	changing  sync.Mutex // held to change exchanges, and guards ending
	ending    bool
	exchanges atomic.Pointer[map[string]*exchange]
}

// Start starts the node's standing exchanges, and listens at its api address. Close the gateway
// before the node.
func Start(o Options) (*Gateway, error) {
	name := o.Node.Name()
	addr := o.Config.Nodes[name].API
	if addr == "" {
		return nil, nil
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, fmt.Errorf("the api address of node %q: %w", name, err)
	}
	g := &Gateway{node: o.Node, log: o.Logger, addr: listener.Addr().String(), health: health.NewServer()}
	g.budget.size = int64(o.Config.Memory)
	g.exchanges.Store(&map[string]*exchange{})
	g.server = g.newServer(o.TLS)
	ctx, stop := context.WithCancel(context.Background())
	g.stop = stop
	if err := g.Reload(o.Config); err != nil {
		listener.Close()
		g.Close()
		return nil, err
	}
	g.tasks.Go(func() { g.keepLooking(ctx) })
	g.tasks.Go(func() {
		// Connections beyond the streams are there so that a client too many can be told so.
		if err := g.server.Serve(netutil.LimitListener(listener, 2*MaxClients)); err != nil && ctx.Err() == nil {
			g.log.Error("the api address is no longer served", "cause", err)
		}
	})
	return g, nil
}

func (g *Gateway) newServer(t *tls.Config) *grpc.Server {
	options := []grpc.ServerOption{
		grpc.StreamInterceptor(g.admitStream),
		grpc.ForceServerCodecV2(codec{}),
		experimental.BufferPool(&buffers),
		grpc.WriteBufferSize(256 << 10),
		grpc.ReadBufferSize(64 << 10),
		grpc.MaxRecvMsgSize(MaxMessage),
		grpc.MaxConcurrentStreams(MaxClients + 1),
		grpc.MaxHeaderListSize(16 << 10),
		// Left to itself, gRPC would grow each stream's window to 16 MiB.
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(MaxMessage),
		grpc.ConnectionTimeout(firstRequestWait),
		grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionIdle: time.Minute, Time: pingAfter, Timeout: pingAfter}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second / 2, PermitWithoutStream: true}),
	}
	if t != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(t)))
	}
	server := grpc.NewServer(options...)
	api.RegisterExchangeServer(server, service{Gateway: g})
	g.health.SetServingStatus(api.Exchange_ServiceDesc.ServiceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(server, g.health)
	reflection.Register(server)
	return server
}

func (g *Gateway) admitStream(server any, stream grpc.ServerStream, _ *grpc.StreamServerInfo, handle grpc.StreamHandler) error {
	streams := g.streams.Add(1)
	defer g.streams.Add(-1)
	if streams > MaxClients {
		return status.Errorf(codes.ResourceExhausted, "node %q has %d clients, which is its limit", g.node.Name(), MaxClients)
	}
	return handle(server, guardedStream{stream})
}

func (g *Gateway) find(name string) (*exchange, error) {
	exchanges := *g.exchanges.Load()
	if x := exchanges[name]; x != nil {
		return x, nil
	}
	if name == "" {
		return nil, status.Error(codes.InvalidArgument, "the first request must name an exchange")
	}
	if len(exchanges) == 0 || config.CheckName(name) != nil {
		return nil, status.Errorf(codes.NotFound, "node %q has no standing exchange %.80q", g.node.Name(), name)
	}
	return nil, status.Errorf(codes.NotFound, "node %q has no standing exchange %q; %s",
		g.node.Name(), name, yamlfile.Suggest(name, slices.Sorted(maps.Keys(exchanges))))
}

// Addr returns the api address as bound, or "" if there is none.
func (g *Gateway) Addr() string {
	if g == nil {
		return ""
	}
	return g.addr
}

// Reload starts and stops exchanges to match a config. One whose routing has changed is started
// anew, and its clients connect again.
func (g *Gateway) Reload(cfg *config.Config) error {
	if g == nil {
		return nil
	}
	plans := map[string]*plan{}
	for name, e := range cfg.Exchanges {
		if e.Standing {
			p, err := newPlan(cfg, e, g.node.Name())
			if err != nil {
				return err
			}
			plans[name] = p
		}
	}
	g.changing.Lock()
	defer g.changing.Unlock()
	if g.ending {
		return nil
	}
	exchanges := map[string]*exchange{}
	defer g.exchanges.Store(&exchanges)
	for name, x := range *g.exchanges.Load() {
		if p := plans[name]; p != nil && p.routing == x.plan.routing {
			x.replan(p)
			exchanges[name] = x
			delete(plans, name)
		} else {
			x.close(errChanged)
		}
	}
	for name, p := range plans {
		x, err := newExchange(name, p, g.node, &g.budget, g.log)
		if err != nil {
			return fmt.Errorf("exchange %q: %w", name, err)
		}
		exchanges[name] = x
	}
	return nil
}

func (g *Gateway) keepLooking(ctx context.Context) {
	for ticks := time.Tick(tick); ; {
		select {
		case <-ticks:
		case <-ctx.Done():
			return
		}
		connected := map[string]bool{g.node.Name(): true}
		for _, peer := range g.node.Summary().Peers {
			connected[peer.Name] = connected[peer.Name] || peer.Connected
		}
		for _, x := range *g.exchanges.Load() {
			x.look(connected)
		}
	}
}

// end stops reloads, and returns the exchanges.
func (g *Gateway) end() map[string]*exchange {
	g.changing.Lock()
	defer g.changing.Unlock()
	g.ending = true
	g.health.Shutdown()
	return *g.exchanges.Load()
}

// Drain takes no more clients, and moves on those that are here. It returns when they have gone,
// or have had their time, or ctx has ended.
func (g *Gateway) Drain(ctx context.Context) {
	if g == nil {
		return
	}
	exchanges := g.end()
	for _, x := range exchanges {
		x.drain()
	}
	ctx, cancel := context.WithTimeout(ctx, drainWait)
	defer cancel()
	for _, x := range exchanges {
		x.awaitClients(ctx)
		x.close(errDraining)
	}
}

// Close evicts the clients, and waits for the gateway's goroutines.
func (g *Gateway) Close() {
	if g == nil {
		return
	}
	for _, x := range g.end() {
		x.close(errStopped)
	}
	g.stop()
	// The clients should hear how their streams have ended.
	impatience := time.AfterFunc(lastNotesWait, g.server.Stop)
	defer impatience.Stop()
	g.server.GracefulStop()
	g.tasks.Wait()
}
