package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A result is what one node has seen. All else is checked where it happens.
type result struct {
	Errors []string
	// Reads are of load-routed records, by exchange. No one consumer knows which are due.
	Reads map[string][]read
	// Aborted counts the subtasks that heard of another's abort, by exchange.
	Aborted map[string]int
}

type read struct {
	Producer, Record int
	Rerouted         bool
}

// A job is one node's subtasks.
type job struct {
	ctx   context.Context
	node  *transport.Node
	fault func() // is called now and then

	gated        []*transport.Output
	outputs      []*transport.Output
	ballast      []*transport.Input
	gate         chan struct{}
	all, flowing sync.WaitGroup // flowing leaves out the exchanges with a stopped consumer

	mu     sync.Mutex
	result result
}

// start opens all of the node's subtasks, and then runs them.
func start(ctx context.Context, node *transport.Node, p *plan, fault func()) (*job, error) {
	j := &job{ctx: ctx, node: node, fault: fault, gate: make(chan struct{}), result: result{Reads: map[string][]read{}, Aborted: map[string]int{}}}
	var subtasks []func()
	add := func(x *exchange, subtask interface{ Close() error }, run func() error) {
		if x.Mishap != consumerStops {
			j.flowing.Add(1)
		}
		subtasks = append(subtasks, func() {
			j.end(x, run())
			if subtask.Close(); x.Mishap != consumerStops {
				j.flowing.Done()
			}
		})
	}
	for i := range p.Exchanges {
		x := &p.Exchanges[i]
		var to []transport.Endpoint
		for c, name := range x.Consumers {
			if to = append(to, transport.Endpoint{Node: name, Subtask: c}); name != node.Name() {
				continue
			}
			in, err := node.OpenInput(ctx, transport.InputConfig{Exchange: x.Name, Subtask: c, Producers: len(x.Producers), Events: true, DeferConfirm: x.Defer})
			if err != nil {
				return nil, err
			}
			add(x, in, newConsumer(j, x, c, in).run)
		}
		for producer, name := range x.Producers {
			if name != node.Name() {
				continue
			}
			out, err := j.open(x, producer, to)
			if err != nil {
				return nil, err
			}
			add(x, out, func() error { return j.produce(x, out) })
		}
	}
	j.tighten(p.Spare)
	for _, run := range subtasks {
		j.all.Go(run)
	}
	return j, nil
}

// tighten has idle inputs take the memory that was needed only for opening.
func (j *job) tighten(spare int) {
	for s := j.node.Stats().Pool; s.Total-s.Guaranteed > spare; s.Guaranteed += (transport.InputConfig{}).MinBuffers() {
		in, err := j.node.OpenInput(j.ctx, transport.InputConfig{Exchange: "ballast", Subtask: len(j.ballast), Elastic: true})
		if err != nil { // the rest is borrowed
			return
		}
		j.ballast = append(j.ballast, in)
	}
}

func (j *job) open(x *exchange, producer int, to []transport.Endpoint) (*transport.Output, error) {
	out, err := j.node.OpenOutput(j.ctx, x.output(producer, to))
	if err != nil {
		return nil, err
	}
	if j.outputs = append(j.outputs, out); x.gated() {
		j.gated = append(j.gated, out)
	}
	if turn := 0; x.Route == byLoad {
		err = out.SetPolicy(func(offers []transport.Offer) int {
			turn++
			return turn % len(offers)
		})
	}
	return out, errors.Join(err, out.Declare(string(x.Route)))
}

// awaitOpen waits until the channels of the gated exchanges are open.
func (j *job) awaitOpen() {
	tick := time.Tick(time.Millisecond)
	for _, out := range j.gated {
		for j.ctx.Err() == nil && slices.ContainsFunc(out.Stats().Channels, func(c transport.ChannelStats) bool { return !c.Open }) {
			<-tick
		}
	}
}

func (j *job) letGo() { close(j.gate) }

// wait takes snapshots of the node until its subtasks have ended.
func (j *job) wait() result {
	done := make(chan struct{})
	go func() {
		j.all.Wait()
		close(done)
	}()
	for tick := time.Tick(50 * time.Millisecond); ; {
		if s := j.node.Stats().Pool; s.InUse > s.Total {
			j.end(new(exchange), fmt.Errorf("the pool is over its bound: %+v", s))
		}
		select {
		case <-tick:
		case <-done:
			for _, in := range j.ballast {
				in.Close()
			}
			return j.result
		}
	}
}

func (j *job) end(x *exchange, err error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	switch cause, _ := errors.AsType[*transport.Cause](err); {
	case err == nil:
	case x.fails() && errors.Is(err, transport.ErrAborted) && cause != nil && cause.Code == errMishap.Code:
		j.result.Aborted[x.Name]++
	default:
		j.result.Errors = append(j.result.Errors, fmt.Sprintf("on node %s, in %s: %v", j.node.Name(), x.Name, err))
	}
}

func (j *job) produce(x *exchange, out *transport.Output) error {
	if x.gated() {
		select {
		case <-j.gate:
		case <-j.ctx.Done():
		}
	}
	me := out.Subtask()
	for i := range x.Records {
		if me == 0 && i == mishapAfter && x.Mishap == producerAborts {
			out.Abort(errMishap)
			return nil
		}
		if err := errors.Join(emit(x, out, i), out.Write(x.channel(me, i), x.record(me, i))); err != nil {
			return err
		}
		if x.Sync && scatter(me, i)%61 == 0 {
			if err := allConfirmed(out, out.Sync(j.ctx)); err != nil {
				return err
			}
		}
		if me == 0 && i%(x.Records/4+1) == 1 {
			j.fault()
		}
	}
	return allConfirmed(out, out.Finish(j.ctx))
}

// emit emits what comes before record i.
func emit(x *exchange, out *transport.Output, i int) (err error) {
	if !x.Events || i == 0 {
		return nil
	}
	if i%barrierEvery == 0 {
		err = out.Emit(transport.All, transport.Event{Kind: transport.EventBarrier, Value: int64(i)})
	}
	if err == nil && i%eventEvery == 0 {
		err = errors.Join(
			out.Emit(transport.All, transport.Event{Kind: transport.EventCustom, Value: int64(i), Data: make([]byte, i%3*1500)}),
			out.Emit(transport.All, transport.Event{Kind: transport.EventTime, Value: int64(i)}))
	}
	return err
}

func allConfirmed(out *transport.Output, err error) error {
	if s := out.Stats(); err == nil && s.Confirmed != s.Records {
		return fmt.Errorf("producer %d was told that all is confirmed, and that is %d of %d records", s.Subtask, s.Confirmed, s.Records)
	}
	return err
}
