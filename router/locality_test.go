package router

import (
	"slices"
	"testing"

	"pgregory.net/rapid"
)

func TestPartitionedInputStaysOnItsNode(t *testing.T) {
	nodes := []string{"a", "b", "c", "d", "a", "b", "c", "d"}
	sources := []Source{{Node: "a"}, {Node: "b"}, {Node: "c"}, {Node: "d"}}
	for g := range 64 { // and nobody reads the other 16
		sources[g%4].Groups = append(sources[g%4].Groups, g)
	}
	table := must(LocalTable(80, nodes, sources))
	for _, src := range sources {
		for _, g := range src.Groups {
			if node := nodes[table.Owner(g)]; node != src.Node {
				t.Errorf("group %d is read on %s but owned on %s", g, src.Node, node)
			}
		}
	}
	if counts := groupCounts(table); !slices.Equal(counts, slices.Repeat([]int{10}, 8)) {
		t.Errorf("subtasks own %v groups", counts)
	}
}

func TestGroupsWithoutAPreferenceFillTheGaps(t *testing.T) {
	table := must(LocalTable(4, []string{"a", "b"}, []Source{
		{Node: "no subtasks", Groups: []int{0, 1}},
		{Node: "a", Groups: []int{2, 3}},
	}))
	if got := table.Owners(); !slices.Equal(got, []int{1, 1, 0, 0}) {
		t.Errorf("owners are %v", got)
	}
}

func TestNoTableKeepsMoreDataLocal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		node := rapid.SampledFrom([]string{"a", "b", "c"})
		nodes := rapid.SliceOfN(node, 1, 4).Draw(t, "nodes")
		groups := rapid.IntRange(len(nodes), 5).Draw(t, "groups")
		sources := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Source {
			read := rapid.SliceOfN(rapid.IntRange(0, groups-1), 0, 5).Draw(t, "read")
			return Source{Node: node.Draw(t, "node"), Groups: read, Weights: drawWeights(t, len(read), 0, 5)}
		}), 0, 5).Draw(t, "sources")
		local := func(owners []int) (kept float64) {
			for _, src := range sources {
				for i, g := range src.Groups {
					if nodes[owners[g]] == src.Node {
						kept += src.Weights[i]
					}
				}
			}
			return kept
		}

		got := must(LocalTable(groups, nodes, sources)).Owners()
		kept := local(got)
		eachTable(groups, len(nodes), func(owners []int) {
			if local(owners) > kept {
				t.Fatalf("%v keeps %v, but %v keeps %v", got, kept, owners, local(owners))
			}
		})
		// Producers that each build the table must agree on it.
		if again := must(LocalTable(groups, nodes, sources)).Owners(); !slices.Equal(got, again) {
			t.Fatalf("got %v, then %v", got, again)
		}
	})
}

func TestBadSourcesNameTheCause(t *testing.T) {
	for cause, src := range map[string]Source{
		`source 0 on node "a": it reads group 4`: {Node: "a", Groups: []int{4}},
		"1 weights for 2 groups":                 {Groups: []int{0, 1}, Weights: []float64{1}},
		"group 3 has weight -2":                  {Groups: []int{3}, Weights: []float64{-2}},
	} {
		wantCause(t, errorOf(LocalTable(4, []string{"a"}, []Source{src})), cause)
	}
	wantCause(t, errorOf(LocalTable(4, nil, nil)), "at least 1 subtask")
}
