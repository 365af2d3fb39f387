package host

import (
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/parts"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/sorter"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/worker"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

// A task is one worker of a hosted job, and the sink for what it puts out. The
// worker calls one of its data methods at a time, and those own head and done.
type task struct {
	job     *hosted
	subtask int
	in      *transport.Input
	worker  *worker.Worker
	meter   *admin.Worker
	part    *parts.Part    // nil if output goes back to the senders
	sorter  *sorter.Sorter // nil if the job does not sort

	head []byte
	done map[*session]uint64 // records that are done, and that no answer has told it of

	mu sync.Mutex
	receipts
}

// openTasks opens all of the job's inputs and parts, before any record flows.
func (j *hosted) openTasks() (err error) {
	e := j.exchange
	if e.Dir != "" {
		dir := e.Dir
		if !j.host.cfg.Embedded {
			dir = filepath.Join(dir, j.name)
		}
		j.parts, err = parts.Open(dir, j.spec.Format.Ext(), e.Force)
		if errors.Is(err, parts.ErrExists) && !j.host.cfg.Embedded {
			return fmt.Errorf("%w; use another --job, or set force: true on the exchange", err)
		}
		if err != nil {
			return err
		}
	}
	if e.Sorted() && e.Spill != "" {
		if err := sorter.CheckDir(e.Spill); err != nil {
			return err
		}
	}
	var tasks []*task
	defer func() { j.tasks.Store(&tasks) }()
	first, count := e.SubtasksOn(j.host.node.Name())
	subtasks := len(e.Subtasks())
	for subtask := first; subtask < first+count; subtask++ {
		t, err := j.openTask(subtask, subtasks)
		if err != nil {
			return err
		}
		tasks = append(tasks, t)
	}
	return nil
}

func (j *hosted) openTask(subtask, subtasks int) (t *task, err error) {
	e, spec := j.exchange, &j.spec
	t = &task{job: j, subtask: subtask, done: map[*session]uint64{}, meter: j.meter.Worker(subtask)}
	if j.parts != nil {
		if t.part, err = j.parts.Create(subtask); err != nil {
			return nil, err
		}
	}
	first, end := 0, spec.Producers
	if protocol.Pointwise(e) {
		first, end = router.PointwiseProducers(subtask, spec.Producers, subtasks)
	}
	ready := make(chan struct{}, 1)
	cfg := transport.InputConfig{Exchange: j.dataExchange, Subtask: subtask, Events: e.Ack != "", Ready: ready}
	if protocol.Elastic(e, j.host.cfg.Embedded) {
		// A producer may have finished before this node came, and one that took the
		// node for dead comes back on a new channel.
		cfg.Elastic, cfg.DeferConfirm = true, spec.Reroute
	} else {
		cfg.FirstProducer, cfg.Producers = first, end-first
	}
	if t.in, err = j.openInput(cfg); err != nil {
		return nil, err
	}
	var replies []*transport.Output
	for _, s := range j.senders {
		replies = append(replies, s.out)
	}
	t.meter.Attach(t.in, replies...)
	settings := worker.Config{
		Job: j.name, Node: j.host.node.Name(), Subtask: subtask, Subtasks: subtasks, Exec: e.Exec, WorkDir: e.WorkDir, OKExit: e.OKExit,
		Dialect: spec.OutputDialect(), Header: spec.Header,
		Raw: t.part != nil || spec.Output == format.Raw, Family: j.family(),
		Ack: e.Ack == config.AckLine, Prefetch: e.Prefetch, Batch: e.Batch, Unbound: e.ByLoad(), FirstProducer: first, Producers: end - first,
		Restart: e.ByLoad() && (e.MaxRetries() > 0 || spec.Rejects), Retries: e.MaxRetries(), RetryDelay: e.RetryDelay, Timeout: e.Timeout,
	}
	if e.Sorted() {
		t.sorter = sorter.New(j.host.sorting, e.Spill)
		settings.Sorter = t.sorter
	}
	t.worker = worker.New(settings, t.in, ready, t, t.meter)
	return t, nil
}

func (t *task) closeSorter() {
	if t.sorter != nil {
		t.sorter.Close()
	}
}

func (t *task) run() error {
	err := t.worker.Run(t.job.ctx)
	t.closeSorter()
	if err == nil && t.part != nil {
		t.meter.Wait()
		err = t.part.Finish()
		t.meter.Resume()
	}
	if err == nil && t.part == nil && t.job.spec.Output == format.Raw {
		err = t.Binary(nil)
	}
	if errors.As(err, new(*transport.Error)) {
		return t.job.blame(err)
	}
	if err != nil {
		if t.job.ctx.Err() == nil {
			t.meter.Failed()
		}
		return fmt.Errorf("%s: %w", t.title(), err)
	}
	for producer, count := range t.worker.Taken() {
		t.done[t.job.senderOf(producer)] += count
	}
	return nil
}

func (t *task) title() string {
	if exec := t.job.exchange.Exec; len(exec) > 0 {
		return fmt.Sprintf("worker %d (%s)", t.subtask, exec[0])
	}
	return fmt.Sprint("worker ", t.subtask)
}
