package router

import (
	"math"
	"math/rand/v2"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// checkedRescale rescales, and checks that the moves lead exactly to the new table.
func checkedRescale(t rapid.TB, old *Table, subtasks int, w Weights) (*Table, []Move) {
	t.Helper()
	next, moves, err := old.Rescale(subtasks, w)
	if err != nil {
		t.Fatal(err)
	}
	owners, last := old.Owners(), -1
	for _, m := range moves {
		if m.Group <= last || m.From != owners[m.Group] || m.From == m.To {
			t.Fatalf("bad move %+v", m)
		}
		owners[m.Group], last = m.To, m.Group
	}
	if !slices.Equal(owners, next.Owners()) || next.Subtasks() != subtasks || next.Version() != old.Version()+1 {
		t.Fatalf("moves %v do not lead from %v to %v", moves, old, next)
	}
	return next, moves
}

func checkEvenAndMinimal(t rapid.TB, old, next *Table, moves []Move) {
	t.Helper()
	if counts := groupCounts(next); slices.Max(counts)-slices.Min(counts) > 1 {
		t.Fatalf("unbalanced: %v", counts)
	}
	// A survivor can keep the even share, and as many as there are odd groups one more.
	share, odd, kept := old.Groups()/next.Subtasks(), old.Groups()%next.Subtasks(), 0
	for _, held := range groupCounts(old)[:min(old.Subtasks(), next.Subtasks())] {
		kept += min(held, share)
		if held > share && odd > 0 {
			kept, odd = kept+1, odd-1
		}
	}
	if len(moves) != old.Groups()-kept {
		t.Fatalf("%d moves where %d would do", len(moves), old.Groups()-kept)
	}
}

func TestFourToSixTakesTwoGroupsFromEach(t *testing.T) {
	for _, old := range []*Table{must(NewTable(24, 4)), must(FlinkTable(24, 4))} {
		_, moves := checkedRescale(t, old, 6, Weights{})
		lost := make([]int, 4)
		for _, m := range moves {
			lost[m.From]++
		}
		if !slices.Equal(lost, []int{2, 2, 2, 2}) {
			t.Errorf("the subtasks of %v lose %v", old, lost)
		}
	}
}

func TestEveryStepOfAChainIsEvenAndMinimal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		table := drawTable(t, 200, 40)
		for _, subtasks := range rapid.SliceOfN(rapid.IntRange(1, table.Groups()), 1, 8).Draw(t, "steps") {
			next, moves := checkedRescale(t, table, subtasks, Weights{})
			checkEvenAndMinimal(t, table, next, moves)
			table = next
		}
	})
}

// eachTable visits every way to give groups to subtasks.
func eachTable(groups, subtasks int, visit func(owners []int)) {
	owners := make([]int, groups)
	for {
		visit(owners)
		g := 0
		for ; g < groups && owners[g] == subtasks-1; g++ {
			owners[g] = 0
		}
		if g == groups {
			return
		}
		owners[g]++
	}
}

func TestSubtaskWeightsAgainstExhaustiveSearch(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old := drawTable(t, 7, 4)
		parts := rapid.SliceOfN(rapid.IntRange(1, 7), 1, min(old.Groups(), 4)).Draw(t, "sizes")
		total, sizes := 0, []float64{}
		for _, p := range parts {
			total, sizes = total+p, append(sizes, float64(p)/10)
		}
		balanced := func(owners []int) bool {
			var counts [4]int
			for _, s := range owners {
				counts[s]++
			}
			for s, p := range parts {
				if off := counts[s]*total - len(owners)*p; off <= -total || off >= total {
					return false
				}
			}
			return true
		}
		next, moves := checkedRescale(t, old, len(sizes), Weights{Subtasks: sizes})
		if !balanced(next.Owners()) {
			t.Fatalf("unbalanced: %v", next.Owners())
		}
		eachTable(old.Groups(), len(sizes), func(owners []int) {
			differ := 0
			for g, s := range owners {
				if s != old.Owner(g) {
					differ++
				}
			}
			if differ < len(moves) && balanced(owners) {
				t.Fatalf("%d moves, but %v takes %d", len(moves), owners, differ)
			}
		})
	})
}

func subtaskLevels(t *Table, w Weights) []float64 {
	levels := make([]float64, t.Subtasks())
	for g, s := range t.Owners() {
		levels[s] += w.Groups[g]
	}
	for s, size := range w.Subtasks {
		levels[s] /= size
	}
	return levels
}

func drawWeights(t *rapid.T, n, least, most int) []float64 {
	weight := rapid.Map(rapid.IntRange(least, most), func(w int) float64 { return float64(w) })
	return rapid.SliceOfN(weight, n, n).Draw(t, "weights")
}

func TestGroupWeightsEvenOutToWithinOneGroup(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old := drawTable(t, 200, 12)
		subtasks := rapid.IntRange(1, min(old.Groups(), 12)).Draw(t, "to")
		w := Weights{Groups: drawWeights(t, old.Groups(), 0, 1000)}
		next, _ := checkedRescale(t, old, subtasks, w)
		levels := subtaskLevels(next, w)
		most, least := slices.Max(levels), slices.Min(levels)
		if most > 1.0501*least && most-least > slices.Max(w.Groups) {
			t.Fatalf("loads are %v", levels)
		}
	})
}

func TestRebalancingNeverRaisesThePeak(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		old := drawTable(t, 200, 12)
		w := Weights{Groups: drawWeights(t, old.Groups(), 1, 1000), Subtasks: drawWeights(t, old.Subtasks(), 1, 16)}
		if alike(w.Groups) {
			t.Skip("groups that are all alike are counted, not weighed")
		}
		next, _ := checkedRescale(t, old, old.Subtasks(), w)
		if before, after := slices.Max(subtaskLevels(old, w)), slices.Max(subtaskLevels(next, w)); after > before*(1+1e-9) {
			t.Fatalf("the peak rose from %v to %v", before, after)
		}
	})
}

func TestSkewIsEvenedOutWithFewMoves(t *testing.T) {
	zipf := make([]float64, DefaultGroups)
	for rank, g := range rand.New(rand.NewPCG(1, 2)).Perm(len(zipf)) {
		zipf[g] = 1 / float64(rank+1)
	}
	old := must(NewTable(DefaultGroups, 6))
	for _, sizes := range [][]float64{{1, 1, 1, 1, 1, 1}, {1, 1, 1, 1, 1, 1, 1, 1}, {4, 4, 2, 2, 1, 1}} {
		w := Weights{Groups: zipf, Subtasks: sizes}
		next, moves := checkedRescale(t, old, len(sizes), w)
		levels := subtaskLevels(next, w)
		if slices.Max(levels) > 1.05*slices.Min(levels) || len(moves) > DefaultGroups/100 {
			t.Errorf("sizes %v: %d moves give levels %.3f", sizes, len(moves), levels)
		}
		if _, again := checkedRescale(t, next, len(sizes), w); len(again) > 0 {
			t.Errorf("a second rescale makes %d more moves", len(again))
		}
	}
}

func TestAGiantGroupIsLeftAloneAndTheRestEvenedOut(t *testing.T) {
	w := Weights{Groups: slices.Repeat([]float64{1}, 31)}
	w.Groups[0] = 1000
	next, _ := checkedRescale(t, must(FlinkTable(31, 2)), 4, w)
	if got := subtaskLevels(next, w); !slices.Equal(got, []float64{1000, 10, 10, 10}) {
		t.Errorf("loads are %v", got)
	}
}

func TestIdleGroupsOfRemovedSubtasksAreSpread(t *testing.T) {
	w := Weights{Groups: make([]float64, 24)}
	w.Groups[0] = 1
	next, _ := checkedRescale(t, must(FlinkTable(24, 6)), 3, w)
	if got := groupCounts(next); !slices.Equal(got, []int{8, 8, 8}) {
		t.Errorf("subtasks own %v groups", got)
	}
}

func TestExtremeWeightsStillGiveATable(t *testing.T) {
	extreme := rapid.SampledFrom([]float64{math.SmallestNonzeroFloat64, 1e-300, 1e-17, 0.1, 1})
	rapid.Check(t, func(t *rapid.T) {
		old := drawTable(t, 30, 6)
		w := Weights{Subtasks: rapid.SliceOfN(extreme, 1, old.Groups()).Draw(t, "sizes")}
		checkedRescale(t, old, len(w.Subtasks), w)
		w.Groups = rapid.SliceOfN(rapid.OneOf(extreme, rapid.Just(math.MaxFloat64)), old.Groups(), old.Groups()).Draw(t, "loads")
		checkedRescale(t, old, len(w.Subtasks), w)
	})
}

func TestBadRescalesNameTheCause(t *testing.T) {
	for _, c := range []struct {
		subtasks int
		w        Weights
		cause    string
	}{
		{4, Weights{}, "fewer key groups (3) than subtasks (4)"},
		{0, Weights{}, "at least 1 subtask"},
		{2, Weights{Groups: []float64{1}}, "1 group weights for 3 groups"},
		{2, Weights{Groups: []float64{1, -1, 1}}, "group 1 has weight -1"},
		{2, Weights{Groups: []float64{1, 1, math.NaN()}}, "group 2 has weight NaN"},
		{2, Weights{Subtasks: []float64{1, 1, 1}}, "3 subtask weights for 2 subtasks"},
		{2, Weights{Subtasks: []float64{math.Inf(1), 1}}, "subtask 0 has weight +Inf"},
		{2, Weights{Subtasks: []float64{1, 0}}, "subtask 1 has weight 0"},
	} {
		_, _, err := must(NewTable(3, 2)).Rescale(c.subtasks, c.w)
		wantCause(t, err, c.cause)
	}
}
