package daemon

import (
	"crypto/rand"
	"strings"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/sender"
	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/transport"
)

// askerLiveness keeps closing from waiting longer for a frozen node than a survey does.
const askerLiveness = 3 * time.Second

// DialToSend returns a node for a sender of an exchange. It only dials, and its name is new.
func DialToSend(cfg *config.Config, e *config.Exchange) (*transport.Node, error) {
	id, err := certs.ForClient(cfg.TLS)
	if err != nil {
		return nil, config.Usage(err)
	}
	return transport.NewNode(sender.Spilling(settings(cfg, newName(certs.ClientSuffix), id, nil), e))
}

// DialToDrain returns such a node for one who drains nodes.
func DialToDrain(cfg *config.Config) (*transport.Node, error) {
	if cfg.TLS == nil || !cfg.TLS.Roles {
		return DialToSend(cfg, new(config.Exchange))
	}
	id, err := certs.ForOperator(cfg.TLS)
	if err != nil {
		return nil, config.Usagef("under roles, only the operator's certificate may drain a node: %w", err)
	}
	return transport.NewNode(settings(cfg, newName(certs.OperatorSuffix), id, nil))
}

// DialToAsk returns such a node for one who surveys nodes. It also returns its own identity.
func DialToAsk(cfg *config.Config) (*transport.Node, *certs.Identity, error) {
	id, err := certs.ForClient(cfg.TLS)
	if err != nil {
		return nil, nil, config.Usage(err)
	}
	tc := settings(cfg, newName(certs.ClientSuffix), id, nil)
	// The config's memory is sized for jobs, and may be too little to ask many nodes at once.
	tc.LivenessTimeout, tc.Memory, tc.OpenTimeout = askerLiveness, 0, -1
	node, err := transport.NewNode(tc)
	return node, id, err
}

func newName(suffix string) string { return strings.ToLower(rand.Text()[:12]) + suffix }
