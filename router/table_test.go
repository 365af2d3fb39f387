package router

import (
	"flag"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// Properties run on a fixed seed, so that CI is repeatable. -rapid.seed=0 explores.
func init() {
	if seed := flag.Lookup("rapid.seed").Value; seed.String() == "0" {
		_ = seed.Set("1") // cannot fail: it is a number
	}
}

func groupCounts(t *Table) []int {
	counts := make([]int, t.Subtasks())
	for _, s := range t.Owners() {
		counts[s]++
	}
	return counts
}

func wantCause(t *testing.T, err error, cause string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), cause) {
		t.Errorf("got error %v, want one with %q", err, cause)
	}
}

func errorOf[T any](_ T, err error) error { return err }

// drawTable draws any table, however unbalanced.
func drawTable(t *rapid.T, mostGroups, mostSubtasks int) *Table {
	subtasks := rapid.IntRange(1, mostSubtasks).Draw(t, "subtasks")
	groups := rapid.IntRange(subtasks, mostGroups).Draw(t, "groups")
	return must(TableOf(rapid.SliceOfN(rapid.IntRange(0, subtasks-1), groups, groups).Draw(t, "owners"), subtasks))
}

func TestDefaultSharesAreEvenAtEveryParallelism(t *testing.T) {
	for subtasks := 1; subtasks <= 200; subtasks++ {
		counts := groupCounts(must(NewTable(DefaultGroups, subtasks)))
		if most, least := slices.Max(counts), slices.Min(counts); 100*most > 105*least {
			t.Errorf("of %d subtasks, one owns %d groups and another %d", subtasks, most, least)
		}
	}
}

func TestDefaultTablesAreFrozen(t *testing.T) {
	for subtasks, want := range map[int]string{
		4:   "table v1 (4096 groups, 4 subtasks, 821aa585af98ab17)",
		200: "table v1 (4096 groups, 200 subtasks, e6a0d1e0e80404f5)",
	} {
		if got := must(NewTable(DefaultGroups, subtasks)).String(); got != want {
			t.Errorf("got %s, want %s", got, want)
		}
	}
}

func TestAnyTwoDefaultTablesAreTheFewestMovesApart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		groups := rapid.OneOf(rapid.IntRange(1, 300), rapid.Just(DefaultGroups)).Draw(t, "groups")
		size := rapid.IntRange(1, min(groups, 300))
		from, to := must(NewTable(groups, size.Draw(t, "from"))), must(NewTable(groups, size.Draw(t, "to")))
		next, moves := checkedRescale(t, from, to.Subtasks(), Weights{})
		checkEvenAndMinimal(t, from, next, moves)
		if !slices.Equal(next.Owners(), to.Owners()) {
			t.Fatalf("rescaling gives %v, but starting afresh gives %v", next, to)
		}
	})
}

func TestTableNeverChanges(t *testing.T) {
	owners := []int{0, 1, 1}
	table := must(TableOf(owners, 2))
	owners[0] = 1
	table.Owners()[1] = 0
	table.WithHashName("mine")
	checkedRescale(t, table, 3, Weights{})
	wantCause(t, table.UnmarshalJSON(must(must(NewTable(4, 4)).MarshalJSON())), "never changes")
	if !slices.Equal(table.Owners(), []int{0, 1, 1}) || table.HashName() != "" || table.Version() != 1 {
		t.Errorf("%v now has owners %v and hash %q", table, table.Owners(), table.HashName())
	}
}

func TestStringTellsTablesApart(t *testing.T) {
	a, b := must(TableOf([]int{0, 1}, 2)), must(TableOf([]int{1, 0}, 2))
	later, _ := checkedRescale(t, a, 2, Weights{})
	if a.String() == b.String() || a.String() == later.String() {
		t.Errorf("want three descriptions, got %v, %v and %v", a, b, later)
	}
	if noted := a.WithHashName("mine"); noted.String() != a.String() {
		t.Errorf("a note turned %v into %v", a, noted)
	}
}

func TestBadShapesAreRefused(t *testing.T) {
	wantCause(t, errorOf(NewTable(3, 4)), "fewer key groups (3) than subtasks (4)")
	wantCause(t, errorOf(FlinkTable(-1, 4)), "fewer key groups (-1) than subtasks (4)")
	wantCause(t, errorOf(NewTable(8, 0)), "at least 1 subtask, not 0")
	wantCause(t, errorOf(NewTable(maxGroups+1, 1)), "limit of 1048576")
	wantCause(t, errorOf(TableOf([]int{0, 2}, 2)), "group 1 belongs to subtask 2")
	wantCause(t, errorOf(TableOf([]int{-1, 0}, 2)), "group 0 belongs to subtask -1")
	wantCause(t, errorOf(new(Table).MarshalJSON()), "at least 1 subtask")
	_, _, err := must(NewTable(3, 1)).Reassign([]int{0}, 1)
	wantCause(t, err, "1 owners for a table of 3")
}
