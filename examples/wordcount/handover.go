package main

import (
	"context"
	"encoding/json"
	"maps"

	"golang.org/x/sync/errgroup"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// moveState sends away the groups that the counter has lost, and waits for those
// that it has gained. It does both at once: two counters that swap groups would
// otherwise wait for each other.
func (c *counter) moveState(ctx context.Context, h router.Handover) error {
	tasks, ctx := errgroup.WithContext(ctx)
	if len(h.Lost) > 0 {
		tasks.Go(func() error { return c.sendGroups(ctx, h) })
	}
	gained := state{}
	if len(h.Gained) > 0 {
		tasks.Go(func() error { return c.receiveGroups(ctx, len(h.Gained), gained) })
	}
	if err := tasks.Wait(); err != nil {
		return err
	}
	for _, move := range h.Lost {
		delete(c.state, move.Group)
	}
	maps.Copy(c.state, gained)
	return nil
}

// sendGroups writes a record for each lost group, even an empty one, since its new
// owner counts them.
func (c *counter) sendGroups(ctx context.Context, h router.Handover) error {
	var to []transport.Endpoint
	channels := map[int]int{} // by subtask
	for _, move := range h.Lost {
		if _, ok := channels[move.To]; !ok {
			channels[move.To] = len(to)
			to = append(to, transport.Endpoint{Node: counterNode(move.To), Subtask: move.To})
		}
	}
	out, err := c.node.OpenOutput(ctx, transport.OutputConfig{Exchange: "state", Subtask: c.subtask, To: to})
	if err != nil {
		return err
	}
	defer out.Close()
	for _, move := range h.Lost {
		record, err := json.Marshal(state{move.Group: c.state[move.Group]})
		if err != nil {
			return err
		}
		if err := out.Write(channels[move.To], record); err != nil {
			return err
		}
	}
	return out.Finish(ctx)
}

// receiveGroups reads n groups, from whichever counters had them.
func (c *counter) receiveGroups(ctx context.Context, n int, into state) error {
	in, err := c.node.OpenInput(ctx, transport.InputConfig{Exchange: "state", Subtask: c.subtask, Elastic: true})
	if err != nil {
		return err
	}
	defer in.Close()
	for in.Next() {
		if err := json.Unmarshal(in.Record(), &into); err != nil {
			return err
		}
		if len(into) == n {
			in.Leave()
		}
	}
	return in.Err()
}
