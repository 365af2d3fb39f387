package worker

import (
	"context"

	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// openStage opens a subtask that passes each record and each barrier on.
func (n *shuffledNode) openStage(ctx context.Context, layer, subtask int) (func() error, error) {
	in, err := n.openInput(ctx, layer, subtask)
	if err != nil {
		return nil, err
	}
	out, err := n.openOutput(ctx, layer, subtask)
	if err != nil {
		return nil, err
	}
	write, err := n.stageWriter(out, layer)
	if err != nil {
		return nil, err
	}
	var heeded []*transport.Output
	if n.Overtake {
		heeded = append(heeded, out)
	}
	return func() (err error) {
		defer in.Close()
		for err == nil && in.NextFor(heeded...) {
			if e := in.Event(); e == nil {
				err = write(in.Record())
			} else {
				err = out.Emit(transport.All, *e)
				n.overtaken.add(e)
			}
		}
		if err != nil {
			return err
		}
		if err := in.Err(); err != nil {
			return err
		}
		return out.Finish(ctx)
	}, nil
}

func (n *shuffledNode) stageWriter(out *transport.Output, layer int) (func([]byte) error, error) {
	switch n.RouteOf(layer) {
	case scenario.Load:
		return router.ByLoad(out).Write, nil
	case scenario.Key:
		w, err := router.ByKey(out, router.KeyConfig{})
		return n.writeByKey(w), err
	}
	return func(record []byte) error { return out.Write(0, record) }, nil
}
