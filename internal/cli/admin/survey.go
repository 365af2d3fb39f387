package admin

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/internal/cli/certs"
	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/transport"
)

// A Cluster is what all of a config's nodes are doing. Its strings are Printable.
type Cluster struct {
	Time  time.Time    `json:"time"`
	Nodes []NodeStatus `json:"nodes"`
	Jobs  []JobStatus  `json:"jobs"`
}

// Down returns the names of the nodes that did not answer.
func (c *Cluster) Down() []string {
	var down []string
	for _, n := range c.Nodes {
		if n.State == Down {
			down = append(down, n.Name)
		}
	}
	return down
}

// NewClient returns a node from which to survey those of cfg. It only dials.
func NewClient(cfg *config.Config) (*transport.Node, error) {
	id, err := certs.ForClient(cfg.TLS)
	if err != nil {
		return nil, err
	}
	peers := map[string]string{}
	for name, n := range cfg.Nodes {
		peers[name] = n.Addr
	}
	return transport.NewNode(transport.Config{
		Name:  strings.ToLower(rand.Text()[:16]) + config.ClientSuffix,
		Peers: peers, TLS: id.TLS(nil), Checksums: id == nil,
		// Close would otherwise wait longer for a frozen node than a survey does.
		LivenessTimeout: answerTimeout,
	})
}

// Survey asks every node of cfg how it is, giving each up to timeout.
func Survey(ctx context.Context, from *transport.Node, cfg *config.Config, timeout time.Duration) *Cluster {
	return survey(cfg, 8*questionsAtOnce, func(name string) (snapshot, error) { return ask(ctx, from, name, timeout) })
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
	return merge(cfg, answers)
}

func ask(ctx context.Context, from *transport.Node, name string, timeout time.Duration) (snapshot, error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	go func() { fail(watchLink(ctx, from, name, timeout)) }()
	s, err := question(ctx, from, name)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	} else if e, ok := errors.AsType[*transport.Error](err); ok {
		err = e.Err // the exchange's name would mean nothing to an operator
	}
	return s, err
}

func question(ctx context.Context, from *transport.Node, name string) (s snapshot, err error) {
	subtask := nextSubtask()
	in, err := from.OpenInput(ctx, transport.InputConfig{Exchange: answerExchange, Subtask: subtask, Elastic: true})
	if err != nil {
		return s, err
	}
	defer in.Close()
	out, err := from.OpenOutput(ctx, transport.OutputConfig{Exchange: inboxExchange, Subtask: subtask, To: []transport.Endpoint{{Node: name}}})
	if err != nil {
		return s, err
	}
	defer out.Close()
	if err := writeJSON(out, message{Protocol: protocol, Ask: true}); err != nil {
		return s, err
	}
	if err := out.Finish(ctx); err != nil {
		return s, err
	}
	if !in.Next() {
		return s, in.Err()
	}
	return parseSnapshot(in.Record())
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

// watchLink returns why the node is to count as down. The transport would go on
// dialling one that refuses, and an operator should not have to wait for that.
func watchLink(ctx context.Context, from *transport.Node, name string, timeout time.Duration) error {
	deadline := time.NewTimer(timeout)
	defer deadline.Stop()
	tick := time.NewTicker(250 * time.Millisecond)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return nil
		case <-deadline.C:
			return fmt.Errorf("no answer within %v", timeout)
		case <-tick.C:
			for _, p := range from.Stats().Peers {
				if p.Name == name && !p.Connected && p.Err != nil {
					return p.Err
				}
			}
		}
	}
}

// merge puts the nodes' parts of each job together, and judges it.
func merge(cfg *config.Config, answers []snapshot) *Cluster {
	c := &Cluster{Time: time.Now().UTC().Truncate(time.Millisecond), Jobs: []JobStatus{}}
	index := map[[2]string]int{}
	for _, s := range answers {
		n := s.Node
		n.State, n.Version, n.Error = State(Printable(string(n.State))), Printable(n.Version), Printable(n.Error)
		c.Nodes = append(c.Nodes, n)
		for _, part := range s.Jobs {
			id := [2]string{part.Exchange, part.Name}
			if _, seen := index[id]; !seen {
				index[id] = len(c.Jobs)
				c.Jobs = append(c.Jobs, JobStatus{
					Exchange: Printable(part.Exchange), Name: Printable(part.Name), Route: Printable(part.Route),
					Workers: []WorkerStatus{}, Senders: []SenderStatus{},
				})
			}
			c.Jobs[index[id]].absorb(n.Name, part)
		}
	}
	for i := range c.Jobs {
		j := &c.Jobs[i]
		slices.SortStableFunc(j.Workers, func(a, b WorkerStatus) int { return cmp.Compare(a.Subtask, b.Subtask) })
		slices.SortFunc(j.Senders, func(a, b SenderStatus) int { return cmp.Compare(a.Index, b.Index) })
		for i := range j.Workers {
			j.Workers[i].Share = float64(j.Workers[i].Records) / float64(max(j.Records, 1))
		}
		e := cfg.Exchanges[j.Exchange]
		missing := slices.DeleteFunc(c.Down(), func(node string) bool { return e == nil || e.Workers[node] == 0 })
		j.Verdict = judge(j, missing)
	}
	slices.SortFunc(c.Jobs, func(a, b JobStatus) int {
		return cmp.Or(cmp.Compare(a.Exchange, b.Exchange), cmp.Compare(a.Name, b.Name))
	})
	return c
}

func (j *JobStatus) absorb(node string, part JobStatus) {
	j.Age = max(j.Age, part.Age)
	for _, w := range part.Workers {
		w.Node = node
		j.Workers = append(j.Workers, w)
		j.Records += w.Records
		j.Rate += w.Rate
	}
	// Each sender tells every node, and the latest word counts.
	for _, s := range part.Senders {
		s.Keys = trimKeys(s.Keys)
		switch i := slices.IndexFunc(j.Senders, func(o SenderStatus) bool { return o.Index == s.Index }); {
		case i < 0:
			j.Senders = append(j.Senders, s)
		case s.Silent < j.Senders[i].Silent:
			j.Senders[i] = s
		}
	}
}
