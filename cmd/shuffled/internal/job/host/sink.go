package host

import (
	"bytes"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/worker"
)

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
	if t.job.spec.Output == format.Raw {
		return t.Binary(data)
	}
	return t.sendOutput([]byte{protocol.KindOutput}, data, func(rest []byte) int {
		size, _ := firstChunk(t.job.spec.OutputDialect(), rest, 0)
		return size
	})
}

// Binary implements worker.Sink.
func (t *task) Binary(data []byte) error {
	t.meter.Printed()
	piece := func(rest []byte) int { return min(len(rest), protocol.ChunkSize) }
	if len(t.job.exchange.Subtasks()) == 1 {
		return t.sendOutput([]byte{protocol.KindOutput}, data, piece)
	}
	head := protocol.AppendNumbers([]byte{protocol.KindBinary}, uint64(t.subtask))
	if data == nil {
		_, err := t.job.senders[0].send(t.job.ctx, head, nil)
		return err
	}
	return t.sendOutput(head, data, piece)
}

// sendOutput sends data in replies whose sizes measure gives.
func (t *task) sendOutput(head, data []byte, measure func(rest []byte) int) error {
	for len(data) > 0 {
		size := measure(data)
		if _, err := t.job.senders[0].send(t.job.ctx, head, data[:size]); err != nil {
			return err
		}
		data = data[size:]
	}
	return nil
}

// firstChunk measures the first message's worth of total whole records: as many
// as fit in ChunkSize, and at least one.
func firstChunk(d format.Dialect, records []byte, total int) (size, count int) {
	if len(records) <= protocol.ChunkSize {
		return len(records), total
	}
	size = bytes.LastIndexByte(records[:protocol.ChunkSize], '\n') + 1
	if size > 0 && d.IsPlain(records[:size]) {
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
	senders := t.job.senders
	if t.job.exchange.Ack == "" {
		senders = senders[:1]
	}
	for _, s := range senders {
		if _, err := s.send(t.job.ctx, []byte{protocol.KindHeader}, answer); err != nil {
			return err
		}
	}
	return nil
}

// Answers implements worker.Sink.
func (t *task) Answers(s worker.Span, data []byte) error {
	if t.part != nil {
		t.done[t.job.senderOf(s.Producer)] += uint64(s.Count)
		if err := t.write(data); err != nil || !protocol.Recalls(t.job.exchange) {
			return err
		}
		data = nil
	}
	dialect := t.job.spec.OutputDialect().Of(data, s.Count)
	for s.Count > 0 {
		size, count := firstChunk(dialect, data, s.Count)
		chunk := s
		chunk.Count = count
		t.head = protocol.AppendNumbers(append(t.head[:0], protocol.KindAnswers), uint64(s.Producer), s.First, uint64(chunk.Count))
		if err := t.settle(chunk, t.head, data[:size]); err != nil {
			return err
		}
		s, data = s.After(chunk.Count), data[size:]
	}
	return nil
}

// Reject implements worker.Sink.
func (t *task) Reject(s worker.Span, r protocol.Record, reason string) error {
	t.meter.Rejected()
	t.head = protocol.AppendNumbers(append(t.head[:0], protocol.KindReject), uint64(s.Producer), r.ID, r.File, r.Line, uint64(len(reason)))
	t.head = append(t.head, reason...)
	return t.settle(s, t.head, r.Data)
}

// Return implements worker.Sink.
func (t *task) Return(s worker.Span, r protocol.Record) error {
	return t.settle(s, protocol.AppendNumbers([]byte{protocol.KindReturn}, uint64(s.Producer)), r.Append(nil))
}

// Redelivered implements worker.Sink.
func (t *task) Redelivered(producer, count int) error {
	return t.job.senderOf(producer).tell(t.job.ctx, protocol.Notice{Op: protocol.OpRedelivered, Count: uint64(count)})
}

// Stderr implements worker.Sink. A reply that cannot be sent fails the job by
// other ways.
func (t *task) Stderr(line []byte) {
	t.meter.Stderr(line)
	_, _ = t.job.senders[0].send(t.job.ctx, protocol.AppendNumbers([]byte{protocol.KindStderr}, uint64(t.subtask)), line)
}

// Warn implements worker.Sink.
func (t *task) Warn(text string) {
	t.job.log.Warn(config.InSettings(text), "worker", t.subtask)
	_ = t.job.tellAll(protocol.Notice{Op: protocol.OpWarning, Text: protocol.Clip(t.title() + ": " + text)})
}
