package router

import (
	"fmt"
	"slices"
)

// A Source says where a producer runs and which groups it reads.
type Source struct {
	Node   string
	Groups []int

	// Weights holds how much the producer reads of each of Groups, in a unit
	// that all sources share. Nil means 1 of each.
	Weights []float64
}

// LocalTable returns the table that keeps the most data on the node that reads
// it. Subtask s runs on nodes[s].
//
// Each group goes to the node that reads most of it, among those with subtasks,
// and there to the least loaded subtask. Groups that no such node reads are
// spread over all subtasks, so a stray record still has an owner. Locality comes
// before balance: a node that reads everything gets everything.
func LocalTable(groups int, nodes []string, sources []Source) (*Table, error) {
	if err := checkShape(groups, len(nodes)); err != nil {
		return nil, err
	}
	subtasksOn := map[string][]int{}
	for s, node := range nodes {
		subtasksOn[node] = append(subtasksOn[node], s)
	}
	totals := make([]float64, groups)
	readOn := make([]map[string]float64, groups) // by group, then by node with subtasks
	for i, src := range sources {
		if err := src.check(groups); err != nil {
			return nil, fmt.Errorf("source %d on node %q: %w", i, src.Node, err)
		}
		for j, g := range src.Groups {
			w := src.weight(j)
			totals[g] += w
			if w > 0 && subtasksOn[src.Node] != nil {
				if readOn[g] == nil {
					readOn[g] = map[string]float64{}
				}
				readOn[g][src.Node] += w
			}
		}
	}
	weights, err := proportions("group", totals, groups)
	if err != nil {
		return nil, err
	}

	// Groups that prefer a node go first, so that the others can fill the gaps.
	b := newBalancer(weights, slices.Repeat([]float64{1}, len(nodes)))
	owners := make([]int, groups)
	var free []int
	for _, g := range b.heaviestFirst() {
		if readOn[g] == nil {
			free = append(free, g)
			continue
		}
		owners[g] = b.best(g, nearest(readOn[g], subtasksOn))
		b.add(g, owners[g])
	}
	for _, g := range free {
		owners[g] = b.best(g, b.all)
		b.add(g, owners[g])
	}
	return TableOf(owners, len(nodes))
}

// nearest returns, in order, the subtasks on the nodes that read most of a group.
func nearest(readOn map[string]float64, subtasksOn map[string][]int) []int {
	var most float64
	for _, w := range readOn {
		most = max(most, w)
	}
	var subtasks []int
	for node, w := range readOn {
		if w == most {
			subtasks = append(subtasks, subtasksOn[node]...)
		}
	}
	slices.Sort(subtasks)
	return subtasks
}

func (s Source) weight(i int) float64 {
	if s.Weights == nil {
		return 1
	}
	return s.Weights[i]
}

func (s Source) check(groups int) error {
	if s.Weights != nil && len(s.Weights) != len(s.Groups) {
		return fmt.Errorf("%d weights for %d groups", len(s.Weights), len(s.Groups))
	}
	for i, g := range s.Groups {
		if g < 0 || g >= groups {
			return fmt.Errorf("it reads group %d, but groups run from 0 to %d", g, groups-1)
		}
		if w := s.weight(i); !validWeight(w) {
			return fmt.Errorf("group %d has weight %v, but weights are finite and not negative", g, w)
		}
	}
	return nil
}
