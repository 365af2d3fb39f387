package sender

import (
	"context"
	"errors"
	"io"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// blocksPerWorker is how many blocks each worker could have had of the input so
// far. Blocks grow with the input, so that a short one is still spread evenly.
const blocksPerWorker = 8

// A producer reads records and routes them. It belongs to the goroutine of run,
// but for its atomics and what mu guards.
type producer struct {
	sender *sender
	index  int // among the sender's
	reader source
	out    *transport.Output
	route  *router.Writer
	keyed  *router.KeyWriter // in place of route

	sent, refused atomic.Uint64
	// Of the refused records, so many are in the rejects, under its lock, and so many
	// were before this run.
	setAside, refusedBefore uint64

	numbering

	mu    sync.Mutex
	files []string // as numbered in records
}

// open opens the output, which ends with the job if run has not closed it.
func (p *producer) open() (err error) {
	s, e := p.sender, p.sender.Exchange
	cfg := transport.OutputConfig{
		Exchange: protocol.DataExchange(e.Name, s.Job), Subtask: s.Sender + p.index,
		Compression: e.Compression(), Reroute: s.spec.Reroute,
		Storage: Storage(e), SpillTimeout: -1, // at the limit a job waits for its workers, as it does without --spill
	}
	first, end := 0, len(s.workers)
	if protocol.Pointwise(e) {
		first, end = router.Pointwise(cfg.Subtask, s.spec.Producers, len(s.workers))
	}
	for subtask := first; subtask < end; subtask++ {
		cfg.To = append(cfg.To, transport.Endpoint{Node: s.workers[subtask], Subtask: subtask})
	}
	p.out, err = wait.ForMemory(s.ctx, func() (*transport.Output, error) { return s.node.OpenOutput(s.ctx, cfg) })
	if err != nil {
		return err
	}
	switch e.Route {
	case config.RouteKey:
		// This also has the workers' inputs refuse senders that place keys differently.
		p.keyed, err = router.ByKey(p.out, router.KeyConfig{Hash: s.placement.Hash, Table: s.placement.Table})
	case config.RouteForward:
		p.route, err = router.Forward(p.out, s.spec.Producers, len(s.workers))
	case config.RouteBroadcast:
		p.route = router.Broadcast(p.out)
	case config.RouteRebalance, config.RouteRescale:
		p.route = router.Rebalance(p.out)
	default:
		p.route = router.ByLoad(p.out)
	}
	return err
}

// run sends all of the producer's records, and returns once the workers have taken them.
func (p *producer) run() {
	s := p.sender
	defer p.reader.Close()
	defer p.out.Close()
	fail := func(err error) {
		if err != nil {
			s.failData(err) // before the nodes hear of it, or their echo could pass for the cause
			p.out.Abort(context.Cause(s.ctx))
		}
	}
	var recalling sync.WaitGroup
	recalls := protocol.Recalls(s.Exchange) && len(p.out.Consumers()) > 1
	if recalls {
		recalling.Go(func() { fail(p.recall()) })
	}
	err := p.sendAll()
	if err == nil && (s.spec.Reroute || recalls) {
		err = p.sayLast()
	}
	fail(err)
	p.finished.Store(true)
	wait.Signal(p.caught)
	recalling.Wait()
	if s.ctx.Err() == nil {
		fail(p.out.Finish(s.ctx))
	}
}

func (p *producer) sendAll() error {
	var next func() error
	switch e := p.sender.Exchange; {
	case e.Ack != "":
		next = p.numberedSender()
	case e.ByLoad() || e.Route == config.RouteBroadcast || e.Route == config.RouteForward:
		next = p.blockSender()
	default:
		next = p.gatheringSender()
	}
	for {
		err := next()
		if err == nil {
			continue
		}
		if errors.Is(err, io.EOF) && !errors.As(err, new(*transport.Error)) {
			return p.sender.output.end(p.index)
		}
		if err := p.refuse(err); err != nil {
			return err
		}
	}
}

// refuse sets the current record aside, if that is all that err is about.
func (p *producer) refuse(err error) error {
	if errors.Is(err, router.ErrKeyType) {
		err = p.reader.Refuse(err.Error())
	}
	bad, ok := errors.AsType[*format.RecordError](err)
	if !ok {
		return err
	}
	if p.refused.Add(1) <= p.refusedBefore {
		return nil
	}
	return p.sender.rejects.add(bad, func(w io.Writer) error {
		err := p.reader.Reject(w)
		if err == nil {
			p.setAside++
		}
		return err
	})
}

// write routes the message for the current record.
func (p *producer) write(message []byte) (err error) {
	if p.route != nil {
		return p.route.Write(message)
	}
	return p.keyed.Write(p.key(), message)
}

// blockSender returns a function that sends the next records as they lie in the input.
func (p *producer) blockSender() func() error {
	total, blocks := 0, blocksPerWorker*len(p.out.Consumers())
	return func() error {
		run, count, err := p.reader.NextRun(min(total/blocks, protocol.ChunkSize))
		if err != nil {
			return err
		}
		space, err := p.route.Reserve(protocol.BlockPrefix + len(run))
		if err != nil {
			return err
		}
		total = min(total+len(run), blocks*protocol.ChunkSize)
		return p.commit(space, run, count)
	}
}

// commit sends a block in the space that has been reserved for it.
func (p *producer) commit(space, records []byte, count int) error {
	p.sent.Add(uint64(count))
	return p.out.Commit(len(protocol.AppendBlock(space[:0], records, count)))
}
