package main

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// TestMain lets the job start this binary as its counters.
func TestMain(m *testing.M) {
	if isCounter() {
		main()
		return
	}
	m.Run()
}

func TestCountsStayExactAcrossTheRescale(t *testing.T) {
	var report strings.Builder
	if err := runJob(t.Context(), 10_000, &report); err != nil {
		t.Fatal(err)
	}
	const want = `checkpoint 1: 4 counters, 20000 words, counts exact
checkpoint 2: 4 counters, 40000 words, counts exact
rescaled to 6 counters: 8 of 24 key groups moved
checkpoint 3: 6 counters, 60000 words, counts exact
checkpoint 4: 6 counters, 80000 words, counts exact
checkpoint 5: 6 counters, 100000 words, counts exact
checkpoint 6: 6 counters, 120000 words, counts exact
`
	if diff := cmp.Diff(want, report.String()); diff != "" {
		t.Errorf("report (-want +got):\n%s", diff)
	}
}

func TestEmptyGroupsMoveToo(t *testing.T) {
	if err := runJob(t.Context(), 1, io.Discard); err != nil {
		t.Fatal(err)
	}
}

func TestCheckFindsWrongCounts(t *testing.T) {
	part := func(n int) snapshot { return snapshot{State: state{0: {"a": n}}} }
	for name, parts := range map[string][]snapshot{
		"lost":     {part(1)},
		"repeated": {part(3)},
		"split":    {part(1), part(1)},
	} {
		if check(1, parts, map[string]int{"a": 2}, io.Discard) == nil {
			t.Errorf("a %s count passed", name)
		}
	}
}
