package host

import (
	"bytes"
	"errors"
	"fmt"
	"path/filepath"
	"sync"

	"github.com/shuffled/shuffled/internal/cli/admin"
	"github.com/shuffled/shuffled/internal/cli/config"
	"github.com/shuffled/shuffled/internal/cli/format"
	"github.com/shuffled/shuffled/internal/cli/job/protocol"
	"github.com/shuffled/shuffled/internal/cli/parts"
	"github.com/shuffled/shuffled/internal/cli/worker"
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
	part    *parts.Part // nil if output goes back to the senders

	head []byte
	done []uint64 // by sender: records that are done, and that no answer has told it of

	mu       sync.Mutex
	receipts []receipt
}

// A receipt stands for records whose answers are on their way. They are confirmed
// only once their sender has those, or a node's death would lose both.
type receipt struct {
	client  *client
	reply   uint64
	records int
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
	t = &task{job: j, subtask: subtask, done: make([]uint64, len(j.clients)), meter: j.meter.Worker(subtask)}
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
	t.attachMeter()
	t.worker = worker.New(worker.Config{
		Subtask: subtask, Subtasks: subtasks, Exec: e.Exec, WorkDir: e.WorkDir,
		Dialect: format.Dialect{Format: spec.Format, Delimiter: spec.Delimiter}, Header: spec.Header,
		Raw: t.part != nil,
		Ack: e.Ack == config.AckLine, Prefetch: e.Prefetch, Unbound: e.ByLoad(), FirstProducer: first, Producers: end - first,
		Restart: e.ByLoad() && (e.MaxRetries() > 0 || spec.Rejects), Retries: e.MaxRetries(),
	}, t.in, ready, t, t.meter)
	return t, nil
}

// attachMeter shows the meter the senders that have come. Any goroutine may call it.
func (t *task) attachMeter() {
	t.mu.Lock()
	defer t.mu.Unlock()
	var replies []*transport.Output
	for _, s := range t.job.sessions() {
		replies = append(replies, s.out)
	}
	t.meter.Attach(t.in, replies...)
}

func (t *task) run() error {
	err := t.worker.Run(t.job.ctx)
	if err == nil && t.part != nil {
		t.meter.Wait()
		err = t.part.Finish()
		t.meter.Resume()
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
		t.done[t.sender(producer)] += count
	}
	return nil
}

func (t *task) title() string {
	if exec := t.job.exchange.Exec; len(exec) > 0 {
		return fmt.Sprintf("worker %d (%s)", t.subtask, exec[0])
	}
	return fmt.Sprint("worker ", t.subtask)
}

// sender returns the sender that a producer belongs to: a job has either one
// sender, or one producer for each.
func (t *task) sender(producer int) int { return min(producer, len(t.job.clients)-1) }

func (t *task) write(data []byte) error {
	t.meter.Wait()
	defer t.meter.Resume()
	_, err := t.part.Write(data)
	return err
}

// Output implements worker.Sink.
func (t *task) Output(data []byte) error {
	t.meter.Printed()
	if t.part != nil {
		return t.write(data)
	}
	dialect := format.Dialect{Format: format.Lines}
	if len(t.job.exchange.Exec) == 0 {
		dialect = t.dialect()
	}
	for len(data) > 0 {
		size, _ := firstChunk(dialect, data, 0)
		if _, err := t.job.clients[0].send(t.job.ctx, []byte{protocol.KindOutput}, data[:size]); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

func (t *task) dialect() format.Dialect {
	return format.Dialect{Format: t.job.spec.Format, Delimiter: t.job.spec.Delimiter}
}

// firstChunk measures the first message's worth of total whole records: as many
// as fit in chunkSize, and at least one.
func firstChunk(d format.Dialect, records []byte, total int) (size, count int) {
	if len(records) <= protocol.ChunkSize {
		return len(records), total
	}
	if size = bytes.LastIndexByte(records[:protocol.ChunkSize], '\n') + 1; size > 0 && !d.Format.Tabular() {
		return size, bytes.Count(records[:size], []byte{'\n'})
	}
	for size = 0; ; count++ {
		n := d.RecordLen(records[size:])
		if n == 0 {
			n = len(records) - size
		}
		if count > 0 && size+n > protocol.ChunkSize || n == 0 {
			return size, count
		}
		size += n
	}
}

// Header implements worker.Sink.
func (t *task) Header(answer []byte) error {
	if t.part != nil {
		return t.write(answer)
	}
	clients := t.job.clients
	if t.job.exchange.Ack == "" {
		clients = clients[:1]
	}
	for _, c := range clients {
		if err := c.sendHeader(t.job.ctx, answer); err != nil {
			return err
		}
	}
	return nil
}

// Answers implements worker.Sink.
func (t *task) Answers(producer int, first uint64, count int, data []byte) error {
	if t.part != nil {
		t.done[t.sender(producer)] += uint64(count)
		return t.write(data)
	}
	for count > 0 {
		size, n := firstChunk(t.dialect(), data, count)
		t.head = protocol.AppendNumbers(append(t.head[:0], protocol.KindAnswers), uint64(producer), first, uint64(n))
		if err := t.settle(producer, n, data[:size]); err != nil {
			return err
		}
		first, count, data = first+uint64(n), count-n, data[size:]
	}
	return nil
}

// Reject implements worker.Sink.
func (t *task) Reject(producer int, r protocol.Record, reason string) error {
	t.meter.Rejected()
	t.head = protocol.AppendNumbers(append(t.head[:0], protocol.KindReject), uint64(producer), r.ID, r.File, r.Line, uint64(len(reason)))
	t.head = append(t.head, reason...)
	return t.settle(producer, 1, r.Data)
}

// settle sends head and body as the last word on the oldest records.
func (t *task) settle(producer, records int, body []byte) error {
	c := t.job.clients[t.sender(producer)]
	reply, err := c.send(t.job.ctx, t.head, body)
	if err != nil || !t.job.spec.Reroute {
		return err
	}
	t.mu.Lock()
	t.receipts = append(t.receipts, receipt{c, reply, records})
	t.mu.Unlock()
	if c.received.Load() >= reply {
		t.confirm()
	}
	return nil
}

// confirm confirms the records whose answers have arrived. Any goroutine may call it.
func (t *task) confirm() {
	t.mu.Lock()
	defer t.mu.Unlock()
	records := 0
	for len(t.receipts) > 0 && t.receipts[0].client.received.Load() >= t.receipts[0].reply {
		records += t.receipts[0].records
		t.receipts = t.receipts[1:]
	}
	if records > 0 {
		_ = t.in.Confirm(records) // fails only with the input, which the worker reports
	}
}

// Redelivered implements worker.Sink.
func (t *task) Redelivered(producer, count int) error {
	return t.job.clients[t.sender(producer)].tell(t.job.ctx, protocol.Notice{Op: protocol.OpRedelivered, Count: uint64(count)})
}

// Stderr implements worker.Sink. A reply that cannot be sent fails the job by
// other ways.
func (t *task) Stderr(line []byte) {
	t.meter.Stderr(line)
	if c := t.job.clients[0]; c.session.Load() != nil {
		_, _ = c.send(t.job.ctx, protocol.AppendNumbers([]byte{protocol.KindStderr}, uint64(t.subtask)), line)
	}
}

// Warn implements worker.Sink.
func (t *task) Warn(text string) {
	t.job.log.Warn(text, "worker", t.subtask)
	_ = t.job.tellAll(protocol.Notice{Op: protocol.OpWarning, Text: protocol.Clip(t.title() + ": " + text)})
}
