package main

import (
	"context"
	"math/rand/v2"
	"strconv"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// text returns a source's endless text, a word a call. It is the same every time.
func text(source int) func() string {
	ranks := rand.NewZipf(rand.New(rand.NewPCG(1, uint64(source))), 1.1, 10, 9999)
	return func() string { return "w" + strconv.FormatUint(ranks.Uint64(), 10) }
}

func runSource(ctx context.Context, c *cluster, subtask, words int) error {
	counters, err := c.counters(ctx, before)
	if err != nil {
		return err
	}
	out, err := c.node.OpenOutput(ctx, transport.OutputConfig{Exchange: "words", Subtask: subtask, To: counters})
	if err != nil {
		return err
	}
	defer out.Close()
	table, err := router.NewTable(groups, before)
	if err != nil {
		return err
	}
	w, err := router.ByKey(out, router.KeyConfig{Table: table})
	if err != nil {
		return err
	}

	next := text(subtask)
	for checkpoint := int64(1); checkpoint <= checkpoints; checkpoint++ {
		for range words {
			word := []byte(next())
			if err := w.Write(word, word); err != nil {
				return err
			}
		}
		if checkpoint == rescaleAt {
			err = rescale(ctx, c, w, table)
		} else {
			err = out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: checkpoint})
		}
		if err != nil {
			return err
		}
	}
	return out.Finish(ctx)
}

// rescale emits the barrier that switches tables. The sources need not confer,
// since each works out the same table and the counters wait for both.
func rescale(ctx context.Context, c *cluster, w *router.KeyWriter, table *router.Table) error {
	counters, err := c.counters(ctx, after)
	if err != nil {
		return err
	}
	next, _, err := table.Rescale(after, router.Weights{})
	if err != nil {
		return err
	}
	return w.Rescale(rescaleAt, next, counters)
}
