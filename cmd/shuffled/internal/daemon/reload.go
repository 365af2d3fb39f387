package daemon

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/certs"
)

// expiryReminder is the time between two warnings of a certificate that expires soon.
const expiryReminder = 24 * time.Hour

// keepUp reloads when it is asked to, and warns of the certificate's end, until ctx ends.
func (s *server) keepUp(ctx context.Context) {
	for remind := time.Tick(expiryReminder); ; {
		if warning := certs.Warning(s.identity.Expires(), time.Now()); warning != "" {
			s.log.Warn("the node's certificate " + warning)
		}
		select {
		case <-s.Reload:
			if err := s.reload(); err != nil {
				s.monitor.Reloaded(nil)
				s.log.Error("cannot reload, so the old config stays", "cause", err)
			}
		case <-remind:
		case <-ctx.Done():
			return
		}
	}
}

// reload changes all that it can, or nothing.
func (s *server) reload() error {
	cfg, err := config.Load(s.Path)
	if err != nil {
		return err
	}
	if _, err := cfg.Node(s.Node); err != nil {
		return fmt.Errorf("%w. To take a node out, drain it", err)
	}
	old := s.cfg.Load()
	if (cfg.TLS == nil) != (old.TLS == nil) {
		return errors.New("turning TLS on or off takes a restart")
	}
	pending := keepFixed(cfg, old, s.Node)
	if err := CheckMemory(cfg); err != nil {
		return fmt.Errorf("%w, and changing it takes a restart", err)
	}
	id, err := certs.ForNode(cfg.TLS, s.Node)
	if err != nil {
		return err
	}

	if err := s.gateway.Reload(cfg); err != nil {
		return err
	}

	s.identity.Become(id)
	for name, addr := range peersOf(cfg, s.Node) {
		s.node.SetPeer(name, addr)
	}
	s.cfg.Store(cfg)
	s.monitor.Reloaded(cfg)
	if pending != nil {
		s.log.Warn("some changes take a restart", "settings", strings.Join(pending, ", "))
	}
	s.log.Info("reloaded", "nodes", len(cfg.Nodes), "exchanges", len(cfg.Exchanges))
	return nil
}

// keepFixed undoes the changes that a running node cannot make, and names them.
func keepFixed(cfg, old *config.Config, node string) (undone []string) {
	keep(&undone, "memory", &cfg.Memory, old.Memory)
	keep(&undone, "pprof", &cfg.Pprof, old.Pprof)
	keep(&undone, "start-wait", &cfg.StartWait, old.StartWait)
	keep(&undone, "reconnect-wait", &cfg.ReconnectWait, old.ReconnectWait)
	keep(&undone, "listen", &cfg.Nodes[node].Listen, old.Nodes[node].Listen)
	keep(&undone, "admin", &cfg.Nodes[node].Admin, old.Nodes[node].Admin)
	keep(&undone, "api", &cfg.Nodes[node].API, old.Nodes[node].API)
	return undone
}

func keep[T comparable](undone *[]string, name string, setting *T, old T) {
	if *setting != old {
		*setting, *undone = old, append(*undone, name)
	}
}
