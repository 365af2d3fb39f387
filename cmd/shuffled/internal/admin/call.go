package admin

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/transport"
)

// A caller sends single messages from a node, even if jobs have filled its pool.
type caller struct {
	node    *transport.Node
	reserve *reserve.Reserve
}

func toInbox(node string) transport.OutputConfig {
	return transport.OutputConfig{Exchange: inboxExchange, Subtask: nextSubtask(), To: []transport.Endpoint{{Node: node}}}
}

// tell returns once the other end has read v.
func (c caller) tell(ctx context.Context, to transport.OutputConfig, v any) error {
	var out *transport.Output
	giveBack, err := c.reserve.Lend(ctx, c.node, reserve.OutputBuffers, func(on reserve.Opener) (err error) {
		out, err = on.OpenOutput(ctx, to)
		return err
	})
	if err != nil {
		return err
	}
	defer giveBack()
	defer out.Close()
	return deliver(ctx, out, v)
}

func deliver(ctx context.Context, out *transport.Output, v any) error {
	if err := writeJSON(out, v); err != nil {
		return err
	}
	return out.Finish(ctx)
}

// ask returns a node's snapshot, or why it counts as down.
func (c caller) ask(ctx context.Context, name string, timeout time.Duration) (s snapshot, err error) {
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	var (
		in  *transport.Input
		out *transport.Output
		to  = toInbox(name)
	)
	giveBack, err := c.reserve.Lend(ctx, c.node, questionBuffers, func(on reserve.Opener) (err error) {
		if in, err = on.OpenInput(ctx, transport.InputConfig{Exchange: answerExchange, Subtask: to.Subtask, Elastic: true}); err != nil {
			return err
		}
		if out, err = on.OpenOutput(ctx, to); err != nil {
			in.Close()
		}
		return err
	})
	if err != nil {
		return s, err
	}
	defer giveBack()
	defer in.Close()
	defer out.Close()

	go func() { fail(c.watchLink(ctx, name, timeout)) }()
	if err = deliver(ctx, out, message{Protocol: protocol, Ask: true}); err == nil {
		if in.Next() {
			return parseSnapshot(in.Record())
		}
		err = in.Err()
	}
	if ctx.Err() != nil {
		return s, context.Cause(ctx)
	}
	if e, ok := errors.AsType[*transport.Error](err); ok {
		err = e.Err // the exchange's name would mean nothing to an operator
	}
	return s, err
}

// watchLink returns why the node is to count as down. The transport would go on
// dialling one that refuses, and an operator should not have to wait for that.
func (c caller) watchLink(ctx context.Context, name string, timeout time.Duration) error {
	for deadline, tick := time.After(timeout), time.Tick(250*time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-deadline:
			return fmt.Errorf("no answer within %v", timeout)
		case <-tick:
			if link := LinkTo(c.node, name); !link.Connected && link.Err != nil {
				return link.Err
			}
		}
	}
}

// LinkTo returns the state of a node's link to a peer, which is zero if it has never had one.
func LinkTo(node *transport.Node, peer string) (link transport.PeerStats) {
	for _, p := range node.Summary().Peers {
		if p.Name == peer && !link.Connected { // a peer that has restarted may be listed twice
			link = p
		}
	}
	return link
}
