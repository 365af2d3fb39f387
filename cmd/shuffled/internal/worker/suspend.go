package worker

import (
	"sync"
	"time"
)

// suspension stops and continues a worker's process. Goroutines share it, under
// its lock.
type suspension struct {
	lock      sync.Mutex
	running   *process
	suspended bool
	freedAt   time.Time // when the process was last known to be held up by us
}

// Suspend stops the worker's process group, and any that replaces it, or lets it go
// on. Any goroutine may call it.
func (s *suspension) Suspend(suspend bool) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if s.suspended == suspend {
		return
	}
	s.suspended, s.freedAt = suspend, time.Now()
	if s.running != nil {
		s.running.group.Suspend(suspend)
	}
}

// adopt starts a process.
func (w *Worker) adopt(p *process) error {
	if err := p.spawn(&w.cfg); err != nil {
		return err
	}
	w.lock.Lock()
	defer w.lock.Unlock()
	w.running = p
	if w.suspended {
		p.group.Suspend(true)
	}
	return nil
}

func (s *suspension) disown() {
	s.lock.Lock()
	defer s.lock.Unlock()
	s.running = nil
}

// freeSince returns since when a silence is the process's own doing: it has not been
// suspended, nor kept waiting by a standard error that nobody reads.
func (s *suspension) freeSince(p *process) time.Time {
	s.lock.Lock()
	defer s.lock.Unlock()
	if since := p.stderrSince.Load(); s.suspended || since != nil && time.Since(*since) > maxTick {
		s.freedAt = time.Now()
	}
	return s.freedAt
}
