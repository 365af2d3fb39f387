package main

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"

	"github.com/shuffled/shuffled/transport"
)

func mustAnswerStaged(t *testing.T, s *staged) {
	t.Helper()
	got, err := s.run(t.Context())
	if want := s.plainly(); err != nil || !slices.Equal(got, want) {
		t.Errorf("%s: got %.10v and %v, want %.10v", s.id, got, err, want)
	}
	for _, node := range s.nodes {
		if kept, err := node.Kept(); len(kept) > 0 || err != nil {
			t.Errorf("node %s still keeps %v, %v", node.Name(), kept, err)
		}
	}
}

func TestStagesNeedNoMemoryForWhatWaits(t *testing.T) {
	_, nodes := cluster(t, transport.Config{SpillDir: t.TempDir(), Memory: 2 << 20})
	large := query{"large", 200_000, 60_000, 60_000, 1 << 30}
	if _, _, err := large.run(t.Context(), nodes); !errors.Is(err, transport.ErrMemory) {
		t.Errorf("all at once it gives %v, so it is too small to show anything", err)
	}
	large.id = "large, in stages"
	for _, q := range []query{large, {"empty", 0, 1, 1, 10}, {"limit 0", 1000, 100, 50, 0}} {
		mustAnswerStaged(t, q.staged(nodes))
	}
}

func TestOnlyTheTaskThatDiedRunsAgain(t *testing.T) {
	_, nodes := cluster(t, transport.Config{SpillDir: t.TempDir()})
	var mu sync.Mutex
	runs, s := map[string]int{}, medium(0).staged(nodes)
	s.opened = func(stage string, subtask int, in []*transport.Input) {
		mu.Lock()
		defer mu.Unlock()
		task := fmt.Sprint(stage, subtask)
		if runs[task]++; runs[task] == 1 && (task == "join1" || task == "merge0") {
			in[0].Next()
			in[0].Abort(errors.New("out of memory"))
		}
	}
	mustAnswerStaged(t, s)
	want := map[string]int{"scan0": 1, "scan1": 1, "scan2": 1, "join0": 1, "join1": 2, "join2": 1, "sum0": 1, "sum1": 1, "sum2": 1, "merge0": 2}
	if !maps.Equal(runs, want) {
		t.Errorf("the tasks ran %v times", runs)
	}
}
