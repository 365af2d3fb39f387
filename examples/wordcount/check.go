package main

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"

	"github.com/shuffled/shuffled/transport"
)

// checkSnapshots gathers each checkpoint, and compares it with a count of the same
// text made here.
func checkSnapshots(ctx context.Context, node *transport.Node, words int, report io.Writer) error {
	in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: "snapshots", Producers: after})
	if err != nil {
		return err
	}
	defer in.Close()

	var texts []func() string
	for source := range sources {
		texts = append(texts, text(source))
	}
	want, parts, due := map[string]int{}, map[int64][]snapshot{}, int64(1)
	for in.Next() {
		var s snapshot
		if err := json.Unmarshal(in.Record(), &s); err != nil {
			return err
		}
		parts[s.Checkpoint] = append(parts[s.Checkpoint], s)
		for ; len(parts[due]) == countersAt(due); due++ {
			for _, next := range texts {
				for range words {
					want[next()]++
				}
			}
			if err := check(due, parts[due], want, report); err != nil {
				return err
			}
			delete(parts, due)
		}
	}
	if in.Err() == nil && due <= checkpoints {
		return fmt.Errorf("the counters finished without completing checkpoint %d", due)
	}
	return in.Err()
}

func countersAt(checkpoint int64) int {
	if checkpoint < rescaleAt {
		return before
	}
	return after
}

func check(checkpoint int64, parts []snapshot, want map[string]int, report io.Writer) error {
	got, total, moved := map[string]int{}, 0, 0
	for _, part := range parts {
		moved += part.Gained
		for _, counts := range part.State {
			for word, n := range counts {
				// Adding would hide a word whose count had not moved with it.
				if _, twice := got[word]; twice {
					return fmt.Errorf("checkpoint %d: two counters have %q", checkpoint, word)
				}
				got[word], total = n, total+n
			}
		}
	}
	if !maps.Equal(got, want) {
		return fmt.Errorf("checkpoint %d: the counts of its %d words are not those of the text", checkpoint, total)
	}
	if moved > 0 {
		fmt.Fprintf(report, "rescaled to %d counters: %d of %d key groups moved\n", len(parts), moved, groups)
	}
	_, err := fmt.Fprintf(report, "checkpoint %d: %d counters, %d words, counts exact\n", checkpoint, len(parts), total)
	return err
}
