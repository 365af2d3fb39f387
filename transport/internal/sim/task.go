package sim

import (
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/fault"
)

// A task is a subtask's goroutine. Once told to wait, it runs again only when its
// ready channel has been signalled, so a lost wake-up stops the run.
type task struct {
	w     *world
	x     *exchange
	m     *machine
	role  string
	index int
	step  func()

	ready   chan struct{}
	waiting bool
	booked  *buffer.Share // keeps its minimum until it opens
	excused bool          // a fault has given it the right to fail
	over    bool
	err     error
}

func (t *task) init(x *exchange, m *machine, role string, index int, step func()) {
	*t = task{w: x.w, x: x, m: m, role: role, index: index, step: step, ready: make(chan struct{}, 1)}
	t.w.tasks = append(t.w.tasks, t)
}

func (t *task) String() string { return fmt.Sprintf("%s/%s %d on %s", t.x.name, t.role, t.index, t.m) }

func (t *task) endpoint() fault.Endpoint { return fault.Endpoint{Node: t.m.cfg.Name, Subtask: t.index} }

func (t *task) running() bool { return !t.over && !t.m.crashed }

func (t *task) run() {
	if t.running() {
		t.step()
	}
}

func (t *task) sleep(d time.Duration) { t.w.after(d, t.run) }

func (t *task) poll() {
	if t.waiting && len(t.ready) > 0 {
		<-t.ready
		t.waiting = false
		t.w.soon(t.run)
	}
}

// blocked makes the task wait if err asks it to.
func (t *task) blocked(err error) bool {
	t.waiting = errors.Is(err, fault.ErrWouldBlock)
	return t.waiting
}

func (t *task) book(buffers int) {
	var err error
	if t.booked, err = t.m.cfg.Pool.Open(buffers); err != nil {
		t.w.failf("the plan leaves no memory for %s: %v", t, err)
	}
}

func (t *task) unbook() {
	if t.booked != nil {
		t.booked.Close()
	}
}

// end stops the task. Only a fault that is beyond mending excuses an error.
func (t *task) end(err error) {
	t.w.tracef("%s ends: %v", t, err)
	t.over, t.err = true, err
	t.w.advance(0)
	refused := t.booked == nil && errors.Is(err, buffer.ErrMemory) // others may have borrowed all there is
	t.x.excuseLateBarrier(err)
	if err != nil && !refused && !t.excused && !t.x.harmed {
		t.w.failf("%s fails without cause: %v", t, err)
	}
	t.x.review()
}
