package sender

import (
	"bufio"
	"fmt"
	"io"
	"sync"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/format"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

// An output merges the replies of a job's nodes. The sessions and the producers
// share it, under mu.
type output struct {
	sender  *sender
	dialect format.Dialect

	mu        sync.Mutex
	stdout    *bufio.Writer
	written   int64  // bytes of text, with those in stdout
	unflushed uint64 // records whose answers are in stdout, and so not yet done
	headed    bool
	asides    []aside  // by subtask
	settled   []ledger // by producer, if records can be answered twice or nothing else tells a journal
	order     *order   // nil unless the input's is kept
}

func newOutput(s *sender, dialect format.Dialect) *output {
	o := &output{sender: s, dialect: dialect, asides: make([]aside, len(s.workers)), stdout: bufio.NewWriterSize(s.Stdout, 2*protocol.ChunkSize)}
	if s.spec.Reroute || s.Resume && !s.Exchange.KeepOrder {
		o.settled = make([]ledger, len(s.producers))
	}
	if s.Exchange.KeepOrder {
		o.order = newOrder(len(s.producers), len(s.workers), o.print)
	}
	return o
}

// take acts on a reply other than a notice.
func (o *output) take(kind byte, body []byte) error {
	if kind == protocol.KindStderr {
		var subtask [1]uint64
		line, err := protocol.ParseNumbers(body, subtask[:])
		if err == nil {
			o.sender.Console.Stderr(int(subtask[0]), line)
		}
		return err
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	switch kind {
	case protocol.KindOutput:
		return o.print(body, 0)
	case protocol.KindHeader:
		if !o.headed {
			o.headed = true
			return o.print(body, 0)
		}
		return nil
	case protocol.KindAnswers:
		return o.takeAnswers(body)
	case protocol.KindReject:
		return o.takeReject(body)
	case protocol.KindReturn:
		return o.takeReturn(body)
	case protocol.KindBinary:
		return o.takeBinary(body)
	}
	return protocol.ErrMalformed
}

// producer returns the producer of count records from first on, if it has sent them.
func (o *output) producer(number, first, count uint64) (*producer, error) {
	s := o.sender
	if i := number - uint64(s.Sender); i < uint64(len(s.producers)) && count > 0 && first+count <= s.producers[i].sent.Load() {
		return s.producers[i], nil
	}
	return nil, fmt.Errorf("%w: it answers a record that was not sent", protocol.ErrMalformed)
}

func (o *output) takeAnswers(body []byte) error {
	var head [3]uint64
	answers, err := protocol.ParseNumbers(body, head[:])
	if err != nil {
		return err
	}
	first, count := head[1], head[2]
	p, err := o.producer(head[0], first, count)
	if err != nil {
		return err
	}
	if o.sender.Exchange.Dir != "" {
		p.settle(count) // they are in a part, and done when that is
		return nil
	}
	if len(answers) == 0 {
		return protocol.ErrMalformed
	}
	if o.settled == nil || o.settled[p.index].settleAll(first, count) {
		return o.emit(p, first, count, answers)
	}
	dialect := o.dialect.Of(answers, int(count))
	for id := first; id < first+count; id++ {
		n := dialect.RecordLen(answers)
		if n == 0 {
			return protocol.ErrMalformed
		}
		if o.settled[p.index].settleAll(id, 1) {
			if err := o.emit(p, id, 1, answers[:n]); err != nil {
				return err
			}
		}
		answers = answers[n:]
	}
	return nil
}

func (o *output) takeReject(body []byte) error {
	var head [5]uint64
	rest, err := protocol.ParseNumbers(body, head[:])
	if err != nil {
		return err
	}
	id, line, reasonLen := head[1], head[3], head[4]
	p, err := o.producer(head[0], id, 1)
	if err != nil {
		return err
	}
	file, known := p.file(head[2])
	if !known || reasonLen > uint64(min(len(rest), protocol.MaxText)) {
		return protocol.ErrMalformed
	}
	if o.settled != nil && o.settled[p.index].has(id) {
		return nil
	}
	reason := &format.RecordError{File: file, Line: int64(line), Reason: admin.Printable(string(rest[:reasonLen]))}
	if err := o.sender.rejects.add(reason, func(w io.Writer) error {
		_, err := w.Write(rest[reasonLen:])
		return err
	}); err != nil {
		return err
	}
	if o.settled != nil {
		o.settled[p.index].settleAll(id, 1)
	}
	return o.emit(p, id, 1, nil)
}

// emit takes the answers to records that had none, or for a rejected record nil.
func (o *output) emit(p *producer, first, count uint64, answers []byte) error {
	defer p.settle(count)
	if o.order != nil {
		return o.order.add(p.index, first, count, answers)
	}
	return o.print(answers, count)
}

// print takes the answers to so many records, if it takes any text. It never splits
// lines over two writes, so they stay whole in a file that standard error goes to as well.
func (o *output) print(lines []byte, records uint64) error {
	if len(lines) == 0 {
		return nil
	}
	if len(lines) > o.stdout.Available() {
		_ = o.flushLocked() // Write has the same error
	}
	if _, err := o.stdout.Write(lines); err != nil {
		return writeError(err)
	}
	o.written, o.unflushed = o.written+int64(len(lines)), o.unflushed+records
	if o.stdout.Buffered() == 0 {
		return o.flushLocked()
	}
	return nil
}

func (o *output) flush() error {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.flushLocked()
}

func (o *output) flushLocked() error {
	if err := o.stdout.Flush(); err != nil {
		return writeError(err)
	}
	o.sender.done.Add(o.unflushed)
	o.unflushed = 0
	return nil
}

func writeError(err error) error {
	if err != nil {
		return fmt.Errorf("cannot write the output: %w", err)
	}
	return nil
}
