// Package sender is the end of a job that has the input: it reads records, routes
// them to the workers' nodes, merges what comes back, and keeps the books. It
// leaves messages to package protocol, and finding records to package format.
package sender

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/wait"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/keying"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/mapper"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/skew"
	"github.com/shuffled/shuffled/internal/hotkeys"
	"github.com/shuffled/shuffled/transport"
)

// Counts are a sender's books. When its job has succeeded, Read is the sum of Done
// and Rejected.
type Counts struct {
	admin.Counts
	Redelivered uint64
	// Earlier is how many of Done a run before this one did.
	Earlier uint64
	// Skew names a worker that had far more than its share of a job that has succeeded.
	Skew string
}

// Progress is how far a sender has read.
type Progress struct {
	Records     uint64
	Bytes, Size int64 // Size is -1 if it is not known
}

// A sender is one run of Send.
type sender struct {
	Options
	node      *transport.Node
	workers   []string // the node of each
	placement keying.Placement
	spec      protocol.Start
	mappers   *mapper.Set
	producers []*producer
	output    *output
	rejects   *rejects

	allKeys    *hotkeys.Sampler // for the summary
	recentKeys *hotkeys.Sampler // nil if there is no status to tell

	ctx  context.Context // ends when the job fails
	fail context.CancelCauseFunc

	// done counts a broadcast record once for each worker.
	done, redelivered atomic.Uint64

	members
	target
}

// Send sends the files to the workers of an exchange from a node of its own, and
// writes what comes back. It returns nil only if every record is done or rejected.
//
// When ctx ends it returns promptly, even if that leaves behind a goroutine that
// waits for a pipe, such as standard input or output.
func Send(ctx context.Context, node *transport.Node, o Options) (Counts, error) {
	s := &sender{Options: o, node: node, workers: o.Exchange.Subtasks(), allKeys: skew.NewSampler()}
	s.ctx, s.fail = context.WithCancelCause(ctx)
	defer s.fail(nil)
	s.mappers = mapper.New(s.ctx, o.Map, func(file string, line []byte) { o.Console.MapStderr(admin.Printable(file), line) })
	defer s.mappers.Stop()
	prepared := make(chan error, 1)
	go func() { prepared <- s.prepare() }()
	select {
	case err := <-prepared:
		if err != nil {
			return Counts{}, err
		}
	case <-ctx.Done():
		return Counts{}, context.Cause(ctx)
	}
	o.Console.Follow(s.progress)
	reportEnd := s.report()
	s.enlist()
	if o.Suspender != nil {
		o.Suspender(s.suspend)
	}
	err := s.conduct()
	if err != nil {
		s.fail(err)
		err = context.Cause(s.ctx)
	}
	s.dismiss(err)
	kept, err := s.closeTarget(err)
	counts := s.counts()
	if err == nil {
		counts.Skew = skew.Remark(s.allKeys.Sample(), len(s.workers))
	}
	if !kept {
		counts.Done = 0
	}
	// A job that has just resumed has yet to read again what is done.
	counts.Read = max(counts.Read, counts.Done+counts.Rejected)
	reportEnd(counts.Counts, err)
	return counts, err
}

// prepare does all that can fail before a node is troubled. Any file that it opens
// may be a pipe, and keep it waiting.
func (s *sender) prepare() (err error) {
	e := s.Exchange
	if e.Route == config.RouteKey {
		if s.placement, err = e.Placement(len(s.workers)); err != nil {
			return config.Usage(err)
		}
	}
	if err := cmp.Or(s.checkOptions(), s.checkFiles()); err != nil {
		return config.Usage(err)
	}
	producers, head, err := s.openProducers()
	if err != nil {
		return err
	}
	s.producers = producers
	s.spec = protocol.Start{
		Exchange: e.Name, Shape: protocol.ShapeOf(e), Job: s.Job, Sender: s.Sender, Senders: s.Senders, Producers: max(s.Senders, len(producers)),
		Reroute: e.Ack != "" && protocol.Elastic(e, s.Embedded),
		Rejects: e.Rejects != "",
	}
	dialect := head.Dialect()
	s.spec.Header, s.spec.Format, s.spec.Delimiter = head.Header(), dialect.Format, dialect.Delimiter
	s.spec.Spaced, s.spec.Quoting = dialect.Spaced, dialect.Quoting
	s.spec.Output = s.outputFormat()
	if err = s.spec.Check(); err != nil {
		err = config.Usage(err)
	} else if err = s.openTarget(); err == nil {
		s.output = newOutput(s, s.spec.OutputDialect())
		err = s.keeper.start()
	}
	if err != nil {
		closeReaders(producers)
		_, err = s.closeTarget(err)
	}
	return err
}

func (s *sender) conduct() error {
	if err := s.awaitStart(); err != nil {
		closeReaders(s.producers)
		return err
	}
	if err := s.produce(); err != nil {
		return err
	}
	if err := s.takeStep(protocol.StepEnd); err != nil {
		return err
	}
	if c := s.tally(); c.Read != c.Done+c.Rejected {
		return fmt.Errorf("%d records were read, and the nodes account for %d", c.Read, c.Done+c.Rejected)
	}
	if s.Exchange.Dir == "" {
		return nil
	}
	if err := s.rejects.close(); err != nil {
		return err
	}
	for next := protocol.StepClear; next <= protocol.StepSeal; next++ {
		if err := s.takeStep(next); err != nil {
			return err
		}
	}
	return nil
}

// produce returns once the workers have taken all records.
func (s *sender) produce() error {
	for _, p := range s.producers {
		if err := p.open(); err != nil {
			closeReaders(s.producers)
			return err
		}
	}
	var running sync.WaitGroup
	for _, p := range s.producers {
		running.Go(p.run)
	}
	select {
	case <-wait.Go(running.Wait):
	case <-s.ctx.Done():
	}
	return context.Cause(s.ctx)
}

// failData fails the job for an error of a producer. If that comes from a node,
// the node's own account is better and is given a moment to arrive.
func (s *sender) failData(err error) {
	if e, ok := errors.AsType[*transport.Error](err); ok && e.Peer != "" {
		if errors.Is(err, transport.ErrAborted) {
			wait.Sleep(s.ctx, protocol.Farewell/4)
		}
		err = s.at(e.Peer, e.Err)
	}
	if errors.As(err, new(*format.UsageError)) {
		err = config.Usage(err)
	}
	s.fail(err)
}

// at says on which node an error happened, where the user knows of nodes.
func (s *sender) at(node string, err error) error {
	if s.Embedded {
		return err
	}
	return fmt.Errorf("node %q: %w", node, err)
}

func (s *sender) counts() Counts {
	c := Counts{Counts: s.tally(), Redelivered: s.redelivered.Load(), Earlier: s.keeper.earlier().Done}
	for _, p := range s.producers {
		if p.out != nil {
			c.Redelivered += p.out.Stats().Rerouted
		}
	}
	return c
}

func (s *sender) progress() (total Progress) {
	for _, p := range s.producers {
		read, size := p.reader.Progress()
		total.Records += p.sent.Load()
		total.Bytes += read
		if size < 0 || total.Size < 0 {
			total.Size = -1
		} else {
			total.Size += size
		}
	}
	return total
}
