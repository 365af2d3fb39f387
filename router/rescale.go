package router

import (
	"cmp"
	"fmt"
	"math"
	"slices"
)

// Weights tell [Table.Rescale] what to balance. Only proportions matter. With
// the zero value, every subtask gets the same number of groups.
type Weights struct {
	// Groups holds each group's load, such as its observed records. None may be
	// negative. Nil means that groups are alike.
	Groups []float64

	// Subtasks holds each subtask's size after the rescale, such as its cores.
	// All must be positive. Nil means that subtasks are alike.
	Subtasks []float64
}

// Rescale returns the next version of t, for the given number of subtasks, and
// the moves that lead there in order of group. Shrinking removes the
// highest-numbered subtasks; keeping the number just restores balance.
//
// Without group weights, each subtask ends with its exact share of the groups,
// rounded up or down, and no table that does so is fewer moves from t. A default
// table without weights becomes the default table of the new size.
//
// With group weights, the best table is too costly to find. Rescale then moves
// heavy groups first, and each at most once, until no subtask has over 1.05
// times another's load for its size, or no further move would help. That takes
// time in proportion to moves times subtasks.
func (t *Table) Rescale(subtasks int, w Weights) (*Table, []Move, error) {
	if err := checkShape(t.Groups(), subtasks); err != nil {
		return nil, nil, err
	}
	loads, err := proportions("group", w.Groups, t.Groups())
	if err != nil {
		return nil, nil, err
	}
	sizes, err := proportions("subtask", w.Subtasks, subtasks)
	if err != nil {
		return nil, nil, err
	}
	if s := slices.Index(sizes, 0); s >= 0 {
		return nil, nil, fmt.Errorf("subtask %d has weight %v, but needs a positive share", s, w.Subtasks[s])
	}

	owners := t.Owners()
	switch {
	case !alike(loads):
		balanceLoads(owners, loads, sizes)
	case alike(sizes) && slices.Equal(t.owners, defaultOwners(t.Groups(), t.subtasks)):
		// Of the many minimal tables, pick the one that a fresh start would use.
		owners = widen(defaultOwners(t.Groups(), subtasks))
	default:
		balanceCounts(owners, sizes)
	}
	return t.Reassign(owners, subtasks)
}

// proportions checks n weights and scales them to at most 1, so that no sum overflows.
func proportions(of string, weights []float64, n int) ([]float64, error) {
	if weights == nil {
		return slices.Repeat([]float64{1}, n), nil
	}
	if len(weights) != n {
		return nil, fmt.Errorf("%d %s weights for %d %ss", len(weights), of, n, of)
	}
	for i, w := range weights {
		if !validWeight(w) {
			return nil, fmt.Errorf("%s %d has weight %v, but weights are finite and not negative", of, i, w)
		}
	}
	scaled := make([]float64, n)
	if most := slices.Max(weights); most > 0 {
		for i, w := range weights {
			scaled[i] = w / most
		}
	}
	return scaled, nil
}

func validWeight(w float64) bool { return w >= 0 && !math.IsInf(w, 1) }

func alike(weights []float64) bool { return slices.Min(weights) == slices.Max(weights) }

// balanceCounts changes the fewest owners that give each subtask its quota.
func balanceCounts(owners []int, sizes []float64) {
	held := make([]int, len(sizes))
	for _, s := range owners {
		if s < len(held) {
			held[s]++
		}
	}
	room := quotas(len(owners), sizes, held)
	var homeless []int
	for g, s := range owners {
		if s < len(room) && room[s] > 0 {
			room[s]--
		} else {
			homeless = append(homeless, g)
		}
	}
	s := 0
	for _, g := range homeless {
		for room[s] == 0 {
			s++
		}
		owners[g] = s
		room[s]--
	}
}

// quotas rounds each subtask's share to whole groups. Rounding up saves a move
// exactly when the subtask already holds that extra group, so those go first.
func quotas(groups int, sizes []float64, held []int) []int {
	// Within this much, a share is a whole number that floating point just missed.
	const slack = 1e-7

	var total float64
	for _, size := range sizes {
		total += size
	}
	quota := make([]int, len(sizes))
	claim := make([]float64, len(sizes))
	order := make([]int, len(sizes))
	spare := groups
	for s, size := range sizes {
		share := float64(groups) * size / total
		quota[s] = int(share + slack)
		claim[s] = share - float64(quota[s])
		if claim[s] > slack && held[s] > quota[s] {
			claim[s]++
		}
		order[s] = s
		spare -= quota[s]
	}
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(claim[b], claim[a]) })
	for _, s := range order[:spare] {
		quota[s]++
	}
	return quota
}
