package main

import (
	"context"
	"encoding/json"
	"io"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// A task is one subtask of a stage, in one attempt.
type task struct {
	ctx     context.Context
	node    *transport.Node
	plan    *plan
	stage   string
	subtask int

	state state
	out   *transport.Output // nil at the sink
	open  []io.Closer
}

// An operator is what a stage does. All but its inputs and row may be left out.
type operator struct {
	inputs      []string
	row         func(input int, r row) error
	window      func(start int64) error // which has closed, and is then forgotten
	rescale     func() error
	emitBarrier func(transport.Event) error
}

func encode(v any) []byte {
	data, _ := json.Marshal(v) // none of our types can fail
	return data
}

func (t *task) openOutput(cfg transport.OutputConfig) (err error) {
	cfg.Subtask, cfg.Attempt = t.subtask, t.plan.Attempt
	t.out, err = t.node.OpenOutput(t.ctx, cfg)
	if err == nil {
		t.open = append(t.open, t.out)
	}
	return err
}

func (t *task) openInputs(exchanges ...string) (*transport.Union, error) {
	var inputs []*transport.Input
	for _, exchange := range exchanges {
		cfg := transport.InputConfig{Exchange: exchange, Subtask: t.subtask, Attempt: t.plan.Attempt, Events: true}
		if t.isNew() {
			cfg.OpenTimeout = -1 // its producers come at the rescale
		}
		in, err := t.node.OpenInput(t.ctx, cfg)
		if err != nil {
			return nil, err
		}
		inputs, t.open = append(inputs, in), append(t.open, in)
	}
	return transport.NewUnion(inputs...)
}

func (t *task) close() {
	for _, c := range t.open {
		c.Close()
	}
}

// produce is a source's main loop. Its barriers have fixed places, so their numbers are all its state.
func (t *task) produce(write func(now int64) error) error {
	for now := t.plan.From.Number * checkpointEvery; now < lineCount; {
		err := write(now)
		now++
		if err == nil && now%windowSize == 0 {
			err = t.out.Emit(transport.All, transport.Event{Kind: transport.EventTime, Value: now})
		}
		if err == nil && now%checkpointEvery == 0 {
			err = t.out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: now / checkpointEvery, Overtake: true})
		}
		if err != nil {
			return err
		}
	}
	return t.out.Finish(t.ctx)
}

// operate is an operator's main loop. It begins with the records that its checkpoint had overtaken.
func (t *task) operate(op operator) error {
	in, err := t.openInputs(op.inputs...)
	if err != nil {
		return err
	}
	saved, err := t.restore()
	for i := 0; i < len(saved) && err == nil; i++ {
		err = op.take(saved[i].Input, saved[i].Record)
	}
	var outs []*transport.Output
	if t.out != nil {
		outs = append(outs, t.out)
	}
	for err == nil && in.NextFor(outs...) {
		switch e := in.Event(); {
		case e == nil:
			err = op.take(in.Index(), in.Record())
		case e.Kind == transport.EventTime:
			err = t.advance(op, e)
		case e.Kind == transport.EventBarrier:
			err = t.barrier(op, e)
			in.Proceed()
		}
	}
	if err == nil {
		err = in.Err()
	}
	if err != nil || t.out == nil {
		return err
	}
	return t.out.Finish(t.ctx)
}

func (op operator) take(input int, record []byte) error {
	var r row
	if err := json.Unmarshal(record, &r); err != nil {
		return err
	}
	return op.row(input, r)
}

// advance closes the windows that event time has passed, and then passes the time on.
func (t *task) advance(op operator, e *transport.Event) error {
	for _, window := range t.state.Counts.closedAt(e.Value) {
		if err := op.window(window); err != nil {
			return err
		}
		delete(t.state.Counts, window)
	}
	if t.out == nil {
		return nil
	}
	return t.out.Emit(transport.All, *e)
}

// barrier saves a checkpoint before it passes that on. So once the sink has saved one, all have.
func (t *task) barrier(op operator, e *transport.Event) error {
	next := *e
	if _, rescaling := router.HandoverOf(e); rescaling {
		next = transport.Event{Kind: transport.EventBarrier, Value: e.Value} // the handover is for this stage alone
		if err := op.rescale(); err != nil {
			return err
		}
	}
	if err := t.save(e); err != nil || t.out == nil {
		return err
	}
	if op.emitBarrier != nil {
		return op.emitBarrier(next)
	}
	return t.out.Emit(transport.All, next)
}
