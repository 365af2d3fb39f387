package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/transport"
)

// A staged query runs the same operators one stage after another, as a batch engine does. Each
// output is kept on its node's disk, so nothing waits for a later stage, the join and the merge
// may read in any order, and a task that fails is the only one to run again.
type staged struct {
	plan
	// opened, if set, is shown each run of a task before that reads. Tests use it to kill one.
	opened func(stage string, subtask int, in []*transport.Input)

	kept [len(exchanges)][]transport.Source // by exchange and producer
}

// A stage is an operator, with the exchanges that its tasks read and write.
type stage struct {
	name          string
	tasks         int
	reads, writes []int
	run           func(subtask int, in []*transport.Input, out []*transport.Output) error
}

func (q query) staged(nodes []*transport.Node) *staged {
	return &staged{plan: plan{query: q, attempt: 1, nodes: nodes}}
}

func (s *staged) run(ctx context.Context) (answer []row, err error) {
	defer func() { err = errors.Join(err, s.release()) }()
	n := len(s.nodes)
	for _, st := range []stage{
		{"scan", n, nil, []int{build, probe}, func(i int, _ []*transport.Input, out []*transport.Output) error {
			return (&fragment{plan: &s.plan, index: i}).scan(ctx, out[0], out[1])
		}},
		{"join", n, []int{build, probe}, []int{joined}, func(_ int, in []*transport.Input, out []*transport.Output) error {
			return join(ctx, in[0], in[1], out[0])
		}},
		{"sum", n, []int{joined}, []int{sums}, func(_ int, in []*transport.Input, out []*transport.Output) error {
			return sum(ctx, in[0], out[0])
		}},
		{"merge", 1, []int{sums}, nil, func(_ int, in []*transport.Input, _ []*transport.Output) (err error) {
			answer, err = merge(in[0], n, s.limit)
			return err
		}},
	} {
		for _, x := range st.writes {
			s.kept[x] = make([]transport.Source, st.tasks)
		}
		tasks, ctx := errgroup.WithContext(ctx)
		for i := range st.tasks {
			tasks.Go(func() error { return s.persist(ctx, &st, i) })
		}
		if err := tasks.Wait(); err != nil {
			return nil, err
		}
	}
	return answer, nil
}

// persist tries a task on one node after another, and notes where its outputs are.
func (s *staged) persist(ctx context.Context, st *stage, subtask int) (err error) {
	for try := range len(s.nodes) {
		node := s.nodes[(subtask+try)%len(s.nodes)]
		if err = s.task(ctx, st, subtask, node); err == nil {
			for _, x := range st.writes {
				s.kept[x][subtask].Node = node.Name()
			}
			return nil
		}
	}
	return fmt.Errorf("%s %d failed on every node: %w", st.name, subtask, err)
}

func (s *staged) task(ctx context.Context, st *stage, subtask int, node *transport.Node) (err error) {
	in, out := make([]*transport.Input, len(st.reads)), make([]*transport.Output, len(st.writes))
	for i, x := range st.reads {
		if in[i], err = node.OpenReplay(ctx, transport.InputConfig{Exchange: s.name(x), Attempt: s.attempt, Subtask: subtask}, s.kept[x]); err != nil {
			return err
		}
		defer in[i].Close()
	}
	for i, x := range st.writes {
		cfg := transport.OutputConfig{Exchange: s.name(x), Attempt: s.attempt, Subtask: subtask, Producers: st.tasks, Storage: transport.Keep}
		for consumer := range s.nodes { // where they will run is not known yet
			cfg.To = append(cfg.To, transport.Endpoint{Subtask: consumer})
		}
		if x == sums {
			cfg.To = cfg.To[:1]
		}
		if out[i], err = node.OpenOutput(ctx, cfg); err != nil {
			return err
		}
		defer out[i].Close()
	}
	if s.opened != nil {
		s.opened(st.name, subtask, in)
	}
	return st.run(subtask, in, out)
}

func (s *staged) release() (err error) {
	for _, node := range s.nodes {
		for x := range exchanges {
			err = errors.Join(err, node.Release(s.name(x), s.attempt))
		}
	}
	return err
}
