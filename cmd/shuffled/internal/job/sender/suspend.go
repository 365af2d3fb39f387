package sender

import (
	"context"
	"sync"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
)

// suspendWait is how long the nodes have to hear that the sender is about to stop.
const suspendWait = time.Second

// suspend has the nodes stop the job's workers, or let them go on, and does the
// same to the mappers.
func (s *sender) suspend(suspend bool) {
	s.mappers.Suspend(suspend)
	request := protocol.Request{Op: protocol.OpContinue}
	if suspend {
		request.Op = protocol.OpSuspend
	}
	ctx, cancel := context.WithTimeout(s.ctx, suspendWait)
	defer cancel()
	var told sync.WaitGroup
	s.mu.Lock()
	for _, m := range s.nodes {
		if session := m.session; session != nil {
			told.Go(func() {
				session.ask(request)
				if suspend {
					session.sync(ctx)
				}
			})
		}
	}
	s.mu.Unlock()
	told.Wait()
}

// sync waits until the node has acted on the requests so far, or ctx ends.
func (s *session) sync(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.closed {
		_ = s.requests.Sync(ctx) // the reader of replies hears of a failure
	}
}
