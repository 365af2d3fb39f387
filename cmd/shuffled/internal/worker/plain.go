package worker

import (
	"context"
	"errors"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

var errUnread = errors.New("it exited without reading all of its input")

// passOn is a worker without a command.
func (w *Worker) passOn(ctx context.Context) error {
	if len(w.cfg.Header) > 0 {
		if err := w.sink.Header(w.cfg.Header); err != nil {
			return err
		}
	}
	return w.supply(ctx, w.sink.Output, nil)
}

// runPlain is a worker whose records are done once it has read them and exited 0.
func (w *Worker) runPlain(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	p, err := w.start(ctx, w.copyOutput)
	if err != nil {
		return err
	}
	write := func(b []byte) error {
		if p.write(b, 0) < len(b) {
			return errUnread
		}
		if w.cfg.Unbound {
			p.awaitAppetite(len(w.cfg.Header))
		}
		return nil
	}
	if err = write(w.cfg.Header); err == nil {
		err = w.supply(ctx, write, p)
	}
	if err != nil && !errors.Is(err, errUnread) {
		stop() // it must not take what it has had for the whole
		<-p.done
		p.finish()
		return err
	}
	unread := p.finish()
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case p.fault != nil:
		return p.fault
	case p.status != nil:
		return p.status
	case unread > 0:
		return errUnread
	}
	return err
}

// awaitAppetite waits until the pipe holds no more than a quarter of the records
// that the process has read. Otherwise the first pipe to be ready would swallow
// the whole of a short input. Nothing signals a pipe's level, so it polls, until
// the process has earned a full pipe.
func (p *process) awaitAppetite(header int) {
	records := p.written - header
	if records == 0 || records > 5*pipeSize {
		return
	}
	p.meter.Wait()
	defer p.meter.Resume()
	for pause := 50 * time.Microsecond; 5*p.unread() > records; pause = min(pause*3/2, 20*time.Millisecond) {
		select {
		case <-time.After(pause):
		case <-p.exited:
			return
		}
	}
}

// supply is pump, by way of the sorter if there is one.
func (w *Worker) supply(ctx context.Context, write func([]byte) error, p *process) error {
	if w.cfg.Sorter == nil {
		return w.pump(ctx, write, p)
	}
	if err := w.pump(ctx, w.cfg.Sorter.Add, p); err != nil {
		return err
	}
	if p != nil {
		return w.cfg.Sorter.Emit(ctx, write, nil)
	}
	return w.cfg.Sorter.Emit(ctx, write, func() error { return write(nil) })
}

// pump writes the input's records in large pieces, and at once when the input
// runs dry. It gives up with errUnread if p fails meanwhile.
func (w *Worker) pump(ctx context.Context, write func([]byte) error, p *process) error {
	var done <-chan struct{}
	if p != nil {
		done = p.done
	}
	b := batcher{write: write, buf: make([]byte, 0, pipeSize)}
	for {
		for w.in.Next() {
			data, count, err := protocol.ParseBlock(w.in.Record())
			if err == nil {
				w.meter.Add(count)
				err = b.add(data)
			}
			if err == nil && w.cfg.Unbound && p != nil {
				err = b.flush() // blocks are as large as they should be
			}
			if err != nil {
				return err
			}
			w.taken[w.in.Producer().Subtask] += uint64(count)
		}
		if !w.dry() && w.in.Err() != nil {
			return w.in.Err()
		}
		if err := b.flush(); err != nil || !w.dry() {
			return err
		}
		select {
		case <-w.ready:
		case <-done:
			done = nil
			if p.status != nil || p.fault != nil {
				return errUnread
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// A batcher gathers small pieces into large writes, and never splits one.
type batcher struct {
	write func([]byte) error
	buf   []byte
}

func (b *batcher) add(data []byte) error {
	large := len(data) >= cap(b.buf)/4
	if large || len(data) > cap(b.buf)-len(b.buf) {
		if err := b.flush(); err != nil {
			return err
		}
	}
	if large {
		return b.write(data)
	}
	b.buf = append(b.buf, data...)
	return nil
}

func (b *batcher) flush() error {
	if len(b.buf) == 0 {
		return nil
	}
	data := b.buf
	b.buf = b.buf[:0]
	return b.write(data)
}
