// Package daemon turns a config into running nodes: the one that shuffled serve
// keeps up, and the passing ones from which send, status and drain reach it.
//
// It owns the transport's settings, the count of the memory that a config needs, the
// order in which a node starts and stops, and reloading. It leaves jobs to package
// host, and watching them to package admin.
package daemon

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/gateway"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/host"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/transport"
)

// openSlack makes the transport more patient than a job is, since the job can
// better say whom it waited for.
const openSlack = 5 * time.Second

func settings(cfg *config.Config, name string, id *certs.Identity, log *slog.Logger) transport.Config {
	return transport.Config{
		Name: name, Peers: peersOf(cfg, name), Memory: int64(cfg.Memory), MaxRecord: protocol.MaxMessage, Logger: log,
		TLS:         id.TLS(log),
		Insecure:    true, // the config's own check refuses plain addresses beyond loopback, at each reload too
		OpenTimeout: cfg.StartWait + openSlack, ReconnectTimeout: cfg.ReconnectWait,
	}
}

func peersOf(cfg *config.Config, name string) map[string]string {
	peers := map[string]string{}
	for other, node := range cfg.Nodes {
		if other != name {
			peers[other] = node.Addr
		}
	}
	return peers
}

// Options describe a node to serve.
type Options struct {
	Path    string // of the config
	Node    string
	Version string
	// Reload asks for the config and the certificates to be read again.
	Reload <-chan os.Signal
	// Logger must never wait, and DroppedLines counts what it has lost for that.
	Logger       *slog.Logger
	DroppedLines func() uint64
}

// A server is one run of Serve. Only cfg changes once it is ready.
type server struct {
	Options
	cfg      atomic.Pointer[config.Config] // for new jobs
	log      *slog.Logger
	identity *certs.Identity
	node     *transport.Node
	monitor  *admin.Monitor
	gateway  *gateway.Gateway
}

// Serve runs a node until it has been drained, by request or because drain has
// ended. If ctx ends first, its jobs are abandoned.
func Serve(ctx, drain context.Context, o Options) error {
	s := &server{Options: o, log: o.Logger.With("node", o.Node)}
	cfg, err := s.load()
	if err != nil {
		return config.Usage(err)
	}
	tc := settings(cfg, o.Node, s.identity, s.log)
	tc.Listen = listenAddr(cfg.Nodes[o.Node], net.ResolveTCPAddr)
	if s.node, err = transport.NewNode(tc); err != nil {
		return fmt.Errorf("node %q: %w", o.Node, err)
	}
	defer s.node.Close()
	kept, err := reserve.Keep(ctx, s.node, reserveBuffers(cfg, o.Node))
	if err != nil {
		return err
	}
	defer kept.Close()
	s.gateway, err = gateway.Start(gateway.Options{Config: cfg, Node: s.node, TLS: tc.TLS, Logger: s.log})
	if err != nil {
		return err
	}
	defer s.gateway.Close()
	if s.monitor, err = admin.Start(admin.Options{
		Config: cfg, Node: s.node, Version: o.Version, Logger: s.log, Reserve: kept, Identity: s.identity, DroppedLines: o.DroppedLines,
		Standing: s.gateway.Status,
	}); err != nil {
		return err
	}
	defer s.monitor.Close()
	// Ready comes first, or it could overwrite Draining.
	s.monitor.SetState(admin.Ready)
	jobs, err := host.New(s.node, host.Config{
		Exchange:  func(name string) (*config.Exchange, error) { return s.cfg.Load().Exchange(name) },
		StartWait: cfg.StartWait, Logger: s.log, Monitor: s.monitor, Reserve: kept, MayDrain: s.mayDrain, DrainClients: s.gateway.Drain,
	})
	if err != nil {
		return err
	}
	defer jobs.Close()
	s.monitor.SayStarted()
	s.log.Info("ready", "listen", s.node.Addr(), "admin", s.monitor.Addr(), "api", s.gateway.Addr(), "tls", tc.TLS != nil, "version", o.Version)

	var upkeep sync.WaitGroup
	defer upkeep.Wait()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	upkeep.Go(func() { s.keepUp(ctx) })
	defer context.AfterFunc(drain, jobs.Drain)()
	if err := jobs.Wait(ctx); err != nil {
		return err
	}
	s.log.Info("drained")
	return nil
}

func (s *server) load() (cfg *config.Config, err error) {
	if cfg, err = config.Load(s.Path); err != nil {
		return nil, err
	}
	if _, err := cfg.Node(s.Node); err != nil {
		return nil, err
	}
	if err := CheckMemory(cfg); err != nil {
		return nil, err
	}
	s.cfg.Store(cfg)
	s.identity, err = certs.ForNode(cfg.TLS, s.Node)
	return cfg, err
}

// listenAddr returns where a node listens. Debian and its like map a machine's own name to
// loopback, where the other machines that dial that name would not find it. The config
// has already required TLS, or its waiver, for any name but localhost.
func listenAddr(n *config.Node, resolve func(network, addr string) (*net.TCPAddr, error)) string {
	name, port, _ := net.SplitHostPort(n.Listen)
	_, notIP := netip.ParseAddr(name)
	if n.Listen != n.Addr || notIP == nil || strings.HasSuffix("."+strings.ToLower(name), ".localhost") {
		return n.Listen
	}
	if here, err := resolve("tcp", n.Listen); err == nil && here.IP.IsLoopback() {
		return ":" + port
	}
	return n.Listen
}

// mayDrain goes by a peer's name, which the transport has held against its certificate.
func (s *server) mayDrain(peer string) error {
	if t := s.cfg.Load().TLS; t != nil && t.Roles && !strings.HasSuffix(peer, certs.OperatorSuffix) {
		return errors.New("its config has roles, so only the operator's certificate may drain it")
	}
	return nil
}
