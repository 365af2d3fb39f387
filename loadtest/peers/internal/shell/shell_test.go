package shell

import (
	"encoding/csv"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/loadtest/internal/result"
)

func TestInputIsCSVOfTheStatedSize(t *testing.T) {
	in := input{filepath.Join(t.TempDir(), "in.csv"), 10_000}
	if err := in.create(t.Context()); err != nil {
		t.Fatal(err)
	}
	text, err := os.ReadFile(in.path)
	if err != nil {
		t.Fatal(err)
	}
	rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
	if err != nil || len(rows) != in.rows+1 || rows[0][1] != "user" {
		t.Fatalf("%d rows, %v", len(rows), err)
	}
	if mean := len(text) / in.rows; mean < 94 || mean > 96 {
		t.Errorf("rows average %d B, want 95", mean)
	}
}

func TestOnlyACompleteRunCounts(t *testing.T) {
	for script, want := range map[string]string{
		"echo 1 2 3 5":          "",
		"echo 1 2 3 4":          "add up to 11",
		"echo 11":               "want 4 counts",
		"echo oops":             "not a count",
		"echo why >&2; exit 1 ": "why",
	} {
		_, err := command{args: []string{"sh", "-c", script}, input: input{rows: 10}, headers: 1}.run(t.Context())
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", script, err, want)
		}
	}
}

func TestChecks(t *testing.T) {
	run := func(name string, rate, elapsed, rss float64) result.Run {
		return result.Run{Name: name, Metrics: map[string]float64{"rate": rate, "elapsed": elapsed, "rss": rss}}
	}
	var got []bool
	for _, c := range checks([]result.Run{
		run("by-key", 19, 1, 100), run(Parallel, 1, 19, 0), run("by-key-10x", 19, 10, 200),
		run("by-load", 30, 1, 100), run("by-load-10x", 25, 12, 0),
	}) {
		got = append(got, c.OK())
	}
	// Too slow; no split; time fine; memory doubles; time grows; memory unknown.
	if want := []bool{false, true, false, false, false}; !slices.Equal(got, want) {
		t.Errorf("met %v, want %v", got, want)
	}
}
