package workload

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A consumer reads one input, and holds what it gets against what is due. It leaves resuming,
// confirming and releasing to other goroutines.
type consumer struct {
	j  *job
	x  *exchange
	me int
	in *transport.Input

	next               []int // by producer: one past the highest of its records so far
	floor              []int // by producer: its last event, which even records that are handed back do not cross
	barrier, time      int
	count, unconfirmed int
	events             int
	reads              []read

	helpers  sync.WaitGroup
	paused   atomic.Int32 // a producer plus one, until just before it is resumed
	resuming atomic.Bool
}

func newConsumer(j *job, x *exchange, me int, in *transport.Input) *consumer {
	return &consumer{j: j, x: x, me: me, in: in, next: make([]int, len(x.Producers)), floor: make([]int, len(x.Producers))}
}

func (c *consumer) has(m mishap) bool { return c.me == 0 && c.x.Mishap == m }

func (c *consumer) run() error {
	if c.has(consumerStops) {
		c.j.flowing.Wait()
	}
	err := c.read()
	if err != nil {
		c.in.Abort(err)
	}
	c.helpers.Wait()
	c.j.mu.Lock()
	defer c.j.mu.Unlock()
	c.j.result.Reads[c.x.Name] = append(c.j.result.Reads[c.x.Name], c.reads...)
	return err
}

func (c *consumer) read() error {
	for c.in.Next() {
		before := c.count
		if err := c.take(); err != nil {
			return fmt.Errorf("consumer %d: %w", c.me, err)
		}
		if c.count >= mishapAfter && c.has(consumerAborts) {
			c.in.Abort(errMishap)
			return nil
		}
		if c.count >= mishapAfter && c.has(consumerLeaves) {
			c.in.Leave()
		}
		if c.x.Pause && before/17 != c.count/17 {
			c.pause(scatter(c.me, c.count) % len(c.x.Producers))
		}
		if c.me == 0 && before/97 != c.count/97 && c.count < 400 {
			c.j.fault()
		}
		if n := c.unconfirmed; c.x.Defer && n > 0 && c.in.Buffered() == 0 {
			c.unconfirmed = 0
			c.helpers.Go(func() {
				if err := c.in.Confirm(n); !c.x.fails() && !c.has(consumerAborts) {
					c.j.end(c.x, err)
				}
			})
		}
	}
	if err := c.in.Err(); err != nil {
		return err
	}
	return c.checkEnd()
}

func (c *consumer) pause(producer int) {
	if c.resuming.Swap(true) {
		return
	}
	from := transport.Endpoint{Node: c.x.Producers[producer], Subtask: producer}
	c.paused.Store(int32(producer + 1))
	c.in.Pause(from)
	c.helpers.Add(1)
	time.AfterFunc(time.Duration(c.count%3)*time.Millisecond, func() {
		defer c.helpers.Done()
		c.paused.Store(0)
		c.in.Resume(from)
		c.resuming.Store(false)
	})
}

func (c *consumer) take() (err error) {
	from, rerouted := c.in.Producer().Subtask, c.in.Rerouted()
	if e := c.in.Event(); e != nil {
		return c.takeEvent(e, from)
	}
	if !c.x.Batch || c.count%3 == 0 {
		return c.takeRecord(c.in.Record(), from, rerouted)
	}
	batch := c.in.Batch()
	for record := range batch.All() {
		err = errors.Join(err, c.takeRecord(record, from, rerouted))
	}
	c.helpers.Go(func() {
		defer batch.Release()
		for record := range batch.All() {
			if _, ok := c.x.number(from, record); !ok {
				c.j.end(c.x, errors.New("a batch has changed while it was held"))
			}
		}
	})
	return err
}

func (c *consumer) takeRecord(record []byte, from int, rerouted bool) error {
	x := c.x
	i, ok := x.number(from, record)
	switch {
	case !ok:
		return fmt.Errorf("a record of producer %d is damaged: %.20q, %d bytes", from, record, len(record))
	case int(c.paused.Load()) == from+1:
		return fmt.Errorf("producer %d is paused, and its record %d has come", from, i)
	case rerouted:
	case i < c.floor[from], i < c.next[from] && !x.Reroute, x.Route != byLoad && i != x.due(from, c.me, c.next[from]):
		return fmt.Errorf("record %d of producer %d has come where %d is due", i, from, x.due(from, c.me, c.next[from]))
	case x.Events && i-i%barrierEvery != c.barrier, i < c.time:
		return fmt.Errorf("record %d of producer %d follows barrier %d and time %d", i, from, c.barrier, c.time)
	default:
		c.next[from] = max(c.next[from], i+1)
	}
	if x.Route == byLoad {
		c.reads = append(c.reads, read{from, i, rerouted})
	}
	c.count++
	c.unconfirmed++
	return nil
}

func (c *consumer) takeEvent(e *transport.Event, from int) error {
	switch at := int(e.Value); e.Kind {
	case transport.EventBarrier:
		if c.barrier += barrierEvery; at != c.barrier {
			return fmt.Errorf("barrier %d has come where %d is due", at, c.barrier)
		}
	case transport.EventTime:
		if at <= c.time {
			return fmt.Errorf("time %d follows time %d", at, c.time)
		}
		c.time = at
	case transport.EventCustom:
		if at < c.next[from] || len(e.Data) != at%3*1500 || c.x.Route != byLoad && c.x.due(from, c.me, c.next[from]) < at {
			return fmt.Errorf("event %d of producer %d is damaged, or out of place before record %d", at, from, c.next[from])
		}
		c.next[from], c.floor[from] = at, at
		c.events++
	}
	return nil
}

func (c *consumer) checkEnd() error {
	x := c.x
	if x.Mishap == producerAborts {
		return fmt.Errorf("consumer %d has succeeded although a producer aborted", c.me)
	}
	for from, next := range c.next {
		if due := x.due(from, c.me, next); x.Route != byLoad && due < x.Records {
			return fmt.Errorf("consumer %d has ended without record %d of producer %d", c.me, due, from)
		}
	}
	last := x.Records - 1
	if x.Events && !c.has(consumerLeaves) && (c.barrier != last-last%barrierEvery || c.events != last/eventEvery*len(x.Producers)) {
		return fmt.Errorf("consumer %d has ended after barrier %d and %d events", c.me, c.barrier, c.events)
	}
	return nil
}
