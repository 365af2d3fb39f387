package main

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// state is counts by key group and then by word. Groups are what moves.
type state map[int]map[string]int

// A snapshot is one counter's part of a checkpoint.
type snapshot struct {
	Checkpoint int64
	State      state
	Gained     int // groups, at this checkpoint
}

type counter struct {
	node    *transport.Node
	subtask int
	state   state
}

// runCounter is a counter's process. Its subtask follows those of its peers.
func runCounter(ctx context.Context, peers []string) error {
	c := &counter{subtask: len(peers), state: state{}}
	var err error
	if c.node, err = transport.NewNode(transport.Config{Name: counterNode(c.subtask), Listen: "127.0.0.1:0"}); err != nil {
		return err
	}
	defer c.node.Close()
	// The earlier counters do not know this one's address. Once it has dialled
	// them, they can send to it over that connection.
	for subtask, addr := range peers {
		c.node.SetPeer(counterNode(subtask), addr)
		if err := c.node.Connect(ctx, counterNode(subtask)); err != nil {
			return err
		}
	}
	fmt.Println(c.node.Addr())
	return c.run(ctx)
}

func (c *counter) run(ctx context.Context) error {
	in, err := c.node.OpenInput(ctx, transport.InputConfig{Exchange: "words", Subtask: c.subtask, Producers: sources, Events: true})
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := c.node.OpenOutput(ctx, transport.OutputConfig{Exchange: "snapshots", Subtask: c.subtask, To: []transport.Endpoint{{Node: mainNode}}})
	if err != nil {
		return err
	}
	defer out.Close()

	for in.Next() {
		switch e := in.Event(); {
		case e == nil:
			err = c.count(in.Record())
		case e.Kind == transport.EventBarrier:
			err = c.checkpoint(ctx, in, out, e)
		}
		if err != nil {
			in.Abort(err) // so that the sources hear why
			return err
		}
	}
	if err := in.Err(); err != nil {
		return err
	}
	return out.Finish(ctx)
}

var hash = router.XXHash()

func (c *counter) count(word []byte) error {
	group, err := hash.Group(word, groups)
	if err != nil {
		return err
	}
	if c.state[group] == nil {
		c.state[group] = map[string]int{}
	}
	c.state[group][string(word)]++
	return nil
}

// checkpoint runs when the state holds every word that came before the barrier,
// from both sources, and none that came after.
func (c *counter) checkpoint(ctx context.Context, in *transport.Input, out *transport.Output, barrier *transport.Event) error {
	handover, rescaling := router.HandoverOf(barrier)
	if rescaling {
		if err := c.moveState(ctx, handover); err != nil {
			return err
		}
		in.Proceed()
	}
	record, err := json.Marshal(snapshot{barrier.Value, c.state, len(handover.Gained)})
	if err != nil {
		return err
	}
	return out.Write(0, record)
}
