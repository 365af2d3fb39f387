package admin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/transport"
)

// A Cluster is what all of a config's nodes are doing. Its strings are Printable.
type Cluster struct {
	Time     time.Time        `json:"time"`
	Nodes    []NodeStatus     `json:"nodes"`
	Jobs     []JobStatus      `json:"jobs"`
	Standing []StandingStatus `json:"standing_exchanges"`
	// Ended has the latest few jobs of each outcome, the newest first.
	Ended []Summary `json:"ended_jobs"`
	// History has all the jobs that the nodes remember, the oldest first.
	History  []Summary `json:"-"`
	Warnings []string  `json:"warnings,omitempty"`
	// Asked is the node that made the report, if one did.
	Asked string `json:"asked,omitempty"`
}

// WarnOfExpiry adds a warning if somebody's certificate expires soon.
func (c *Cluster) WarnOfExpiry(whose string, expires time.Time) {
	if warning := certs.Warning(expires, c.Time); warning != "" {
		c.Warnings = append(c.Warnings, "the certificate of "+whose+" "+warning)
	}
}

// Silence returns an error that names the nodes that did not answer, if any.
func (c *Cluster) Silence() error {
	var names []string
	for _, n := range c.Nodes {
		switch n.State {
		case Down:
			names = append(names, n.Name)
		case Drained:
			names = append(names, n.Name+" (drained)")
		}
	}
	if names == nil {
		return nil
	}
	return fmt.Errorf("%d of %d nodes did not answer: %s", len(names), len(c.Nodes), strings.Join(names, ", "))
}

// Down returns the names of the nodes that did not answer.
func (c *Cluster) Down() []string {
	var down []string
	for _, n := range c.Nodes {
		if !n.answered() {
			down = append(down, n.Name)
		}
	}
	return down
}

// Survey asks every node of cfg how it is, giving each up to timeout.
func Survey(ctx context.Context, from *transport.Node, cfg *config.Config, timeout time.Duration) *Cluster {
	return survey(cfg, 8*questionsAtOnce, func(name string) (snapshot, error) { return caller{node: from}.ask(ctx, name, timeout) })
}

func survey(cfg *config.Config, atOnce int, ask func(node string) (snapshot, error)) *Cluster {
	names := cfg.NodeNames()
	answers := make([]snapshot, len(names))
	var g errgroup.Group
	g.SetLimit(atOnce)
	for i, name := range names {
		g.Go(func() error {
			s, err := ask(name)
			if err != nil {
				s = snapshot{Node: NodeStatus{State: Down, Error: err.Error()}}
			}
			s.Node.Name, s.Node.Addr = name, cfg.Nodes[name].Addr
			answers[i] = s
			return nil
		})
	}
	_ = g.Wait() // errors are in the answers
	return merge(answers)
}

func parseSnapshot(data []byte) (s snapshot, err error) {
	// A field of another type is skipped, so the protocol is known even then.
	err = json.Unmarshal(data, &s)
	switch {
	case s.Protocol != protocol && s.Protocol != 0:
		return snapshot{}, fmt.Errorf("it speaks version %d of the status protocol, and this shuffled speaks %d", s.Protocol, protocol)
	case err != nil:
		return snapshot{}, fmt.Errorf("its answer is unreadable: %w", err)
	case s.Protocol == 0:
		return snapshot{}, errors.New("its answer is no status")
	}
	return s, nil
}
