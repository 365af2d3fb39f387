package worker

import (
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/transport"
)

// pausedShare is the one in so many of its producers that a consumer pauses at a time.
const pausedShare = 3

// A pauser plays one input's pause faults, and sees that they are obeyed. It
// belongs to the consumer's goroutine, but for the flags, which a timer clears.
type pauser struct {
	in        *transport.Input
	sink      *Sink
	first     int                  // the input's first producer
	producers []transport.Endpoint // from that one on
	left      []scenario.Fault
	round     int // picks the producers

	// paused ends just before the producers are resumed, and busy just after.
	paused, busy atomic.Bool
}

func (n *shuffledNode) newPauser(in *transport.Input, s *Sink) *pauser {
	first, end := n.producersOf(s.Subtask)
	return &pauser{in: in, sink: s, first: first, producers: n.layers[0][first:end], left: n.Bursts(scenario.DoPause, s.Subtask), round: s.Subtask}
}

// took is told of each record that the sink has taken.
func (p *pauser) took(record []byte) error {
	if p.paused.Load() && len(record) >= measure.HeaderSize {
		if id, _ := measure.Header(record); (id.Producer()-p.first)%pausedShare == p.round%pausedShare {
			return fmt.Errorf("a record came from producer %d while it was paused", id.Producer())
		}
		return nil
	}
	if p.busy.Load() {
		return nil
	}
	var length time.Duration
	for ; len(p.left) > 0 && p.left[0].At <= p.sink.found.Done; p.left = p.left[1:] {
		length = p.left[0].For
	}
	if length == 0 {
		return nil
	}
	p.round++
	p.sink.found.Pauses++
	p.paused.Store(true)
	p.busy.Store(true)
	p.each(p.in.Pause)
	time.AfterFunc(length, func() {
		p.paused.Store(false)
		p.each(p.in.Resume)
		p.busy.Store(false)
	})
	return nil
}

func (p *pauser) each(do func(transport.Endpoint)) {
	for i := p.round % pausedShare; i < len(p.producers); i += pausedShare {
		do(p.producers[i])
	}
}
