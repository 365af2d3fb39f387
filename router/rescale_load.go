package router

import (
	"cmp"
	"slices"
	"sort"
)

// loadTolerance is the ratio between two subtasks' levels that is not worth a move.
const loadTolerance = 1.05

// A balancer tracks subtasks' loads while weighted groups are placed on them.
// A subtask's level is its load divided by its size.
type balancer struct {
	weights []float64 // by group
	sizes   []float64 // by subtask, like the rest
	loads   []float64
	counts  []int
	all     []int // every subtask's number
}

func newBalancer(weights, sizes []float64) *balancer {
	n := len(sizes)
	return &balancer{weights: weights, sizes: sizes, loads: make([]float64, n), counts: make([]int, n), all: upTo(n)}
}

func upTo(n int) []int {
	numbers := make([]int, n)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// heaviestFirst returns every group, in the order that packs best.
func (b *balancer) heaviestFirst() []int {
	groups := upTo(len(b.weights))
	slices.SortStableFunc(groups, func(g, h int) int { return cmp.Compare(b.weights[h], b.weights[g]) })
	return groups
}

func (b *balancer) add(group, subtask int) {
	b.loads[subtask] += b.weights[group]
	b.counts[subtask]++
}

func (b *balancer) level(subtask int) float64 { return b.loads[subtask] / b.sizes[subtask] }

// levelWith is what a subtask's level would be with one more group.
func (b *balancer) levelWith(group, subtask int) float64 {
	return (b.loads[subtask] + b.weights[group]) / b.sizes[subtask]
}

// best returns the candidate whose level would be lowest with the group. Groups
// without load go by count instead: they may yet get some, and would otherwise
// all land on one subtask.
func (b *balancer) best(group int, candidates []int) int {
	cost := func(s int) float64 {
		if b.weights[group] == 0 {
			return float64(b.counts[s]+1) / b.sizes[s]
		}
		return b.levelWith(group, s)
	}
	return slices.MinFunc(candidates, func(s, u int) int { return cmp.Compare(cost(s), cost(u)) })
}

// balanceLoads changes owners to even out the subtasks' levels with few moves.
func balanceLoads(owners []int, weights, sizes []float64) {
	b := newBalancer(weights, sizes)
	movable := make([][]int, len(sizes)) // by subtask, heaviest first
	var homeless []int
	for _, g := range b.heaviestFirst() {
		s := owners[g]
		if s >= len(sizes) {
			homeless = append(homeless, g)
			continue
		}
		b.add(g, s)
		if weights[g] > 0 {
			movable[s] = append(movable[s], g)
		}
	}
	for _, g := range homeless {
		owners[g] = b.best(g, b.all)
		b.add(g, owners[g])
	}

	// Each round retires a group or a donor, which bounds the loop.
	byLevel := func(s, u int) int { return cmp.Compare(b.level(s), b.level(u)) }
	for donors := slices.Clone(b.all); len(donors) > 0; {
		from, lowest := slices.MaxFunc(donors, byLevel), slices.MinFunc(b.all, byLevel)
		if b.level(from) <= loadTolerance*b.level(lowest) {
			return
		}
		i, to, ok := b.nextMove(movable[from], from, lowest, b.meanLevel(donors))
		if !ok {
			donors = slices.DeleteFunc(donors, func(s int) bool { return s == from })
			continue
		}
		g := movable[from][i]
		movable[from] = slices.Delete(movable[from], i, i+1)
		b.loads[from] -= weights[g]
		b.counts[from]--
		b.add(g, to)
		owners[g] = to
	}
}

func (b *balancer) meanLevel(subtasks []int) float64 {
	var load, size float64
	for _, s := range subtasks {
		load += b.loads[s]
		size += b.sizes[s]
	}
	return load / size
}

// nextMove picks one of a donor's groups, by its index, and a new owner for it:
// the heaviest that takes neither the donor nor the lowest subtask past the
// mean, or else the lightest, if any subtask can take it and stay below the donor.
func (b *balancer) nextMove(groups []int, from, lowest int, mean float64) (i, to int, ok bool) {
	if len(groups) == 0 {
		return 0, 0, false
	}
	fits := min((b.level(from)-mean)*b.sizes[from], (mean-b.level(lowest))*b.sizes[lowest])
	i = sort.Search(len(groups), func(i int) bool { return b.weights[groups[i]] <= fits })
	if i < len(groups) {
		return i, lowest, true
	}
	i = len(groups) - 1
	to = b.best(groups[i], b.all)
	// The margin keeps rounding from passing off an exchange of places as a gain.
	return i, to, b.levelWith(groups[i], to) < b.level(from)*(1-1e-9)
}
