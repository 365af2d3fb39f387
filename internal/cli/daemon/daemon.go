// Package daemon turns a config into running nodes: the one that shuffled serve
// keeps up, and the passing ones from which send and drain reach it.
//
// It owns the transport's settings and the order in which a node starts and stops.
// It leaves jobs to package job, and watching them to package admin.
package daemon

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"github.com/shuffled/shuffled/internal/cli/admin"
	"github.com/shuffled/shuffled/internal/cli/certs"
	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/internal/cli/job/host"
	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/sizing"
	"github.com/shuffled/shuffled/transport"
)

// openSlack makes the transport more patient than a job is, since the job can
// better say whom it waited for.
const openSlack = 5 * time.Second

func settings(cfg *config.Config, name string) transport.Config {
	peers := map[string]string{}
	for other, node := range cfg.Nodes {
		if other != name {
			peers[other] = node.Addr
		}
	}
	return transport.Config{
		Name: name, Peers: peers, Memory: int64(cfg.Memory), MaxRecord: protocol.MaxMessage,
		Checksums:   cfg.TLS == nil, // TLS has its own
		OpenTimeout: cfg.StartWait + openSlack, ReconnectTimeout: cfg.ReconnectWait,
	}
}

// A ConfigError is a fault in the config, or in a file that it names.
type ConfigError struct{ error }

func (e ConfigError) Unwrap() error { return e.error }

// Dial returns a node for a sender or an operator. It only dials, and its name is new.
func Dial(cfg *config.Config) (*transport.Node, error) {
	tc := settings(cfg, strings.ToLower(rand.Text()[:12])+config.ClientSuffix)
	id, err := certs.ForClient(cfg.TLS)
	if err != nil {
		return nil, ConfigError{err}
	}
	tc.TLS = id.TLS(nil)
	return transport.NewNode(tc)
}

// Options describe a node to serve.
type Options struct {
	Config  *config.Config
	Node    string
	Version string
	Logger  *slog.Logger
}

// Serve runs a node until it has been drained, by request or because drain has
// ended. If ctx ends first, its jobs are abandoned.
func Serve(ctx, drain context.Context, o Options) error {
	cfg := o.Config
	self, err := cfg.Node(o.Node)
	if err != nil {
		return ConfigError{err}
	}
	if err := sizing.Check(cfg); err != nil {
		return ConfigError{err}
	}
	log := o.Logger.With("node", self.Name)
	tc := settings(cfg, self.Name)
	tc.Listen, tc.Logger = self.Listen, log
	id, err := certs.ForNode(cfg.TLS, self.Name)
	if err != nil {
		return ConfigError{err}
	}
	tc.TLS = id.TLS(log)
	node, err := transport.NewNode(tc)
	if err != nil {
		return fmt.Errorf("node %q: %w", self.Name, err)
	}
	defer node.Close()
	monitor, err := admin.Start(admin.Options{Config: cfg, Node: node, Version: o.Version, Logger: log})
	if err != nil {
		return err
	}
	defer monitor.Close()
	// Ready comes first, or it could overwrite Draining.
	monitor.SetState(admin.Ready)
	jobs, err := host.New(node, host.Config{Exchange: cfg.Exchange, StartWait: cfg.StartWait, Monitor: monitor, Logger: log})
	if err != nil {
		return err
	}
	defer jobs.Close()
	log.Info("ready", "listen", node.Addr(), "admin", monitor.Addr(), "tls", tc.TLS != nil, "version", o.Version)
	defer context.AfterFunc(drain, jobs.Drain)()
	if err := jobs.Wait(ctx); err != nil {
		return err
	}
	log.Info("drained")
	return nil
}
