package shuffledotel

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

var errRetired = errors.New("the collector is no longer in use")

// A lane is an output that many goroutines, each with its own deadline, can share.
// It leads to all the collectors, or to one owner of traces. Even then it is
// load-routed, since that is what lets a consumer leave, or be lost, and come back.
//
// Whoever has put a token in turn owns writer and written, and may replace out.
type lane struct {
	client *client
	owner  string // empty if it leads to all
	ctx    context.Context
	cancel context.CancelCauseFunc
	ready  chan struct{}

	replies atomic.Uint64 // verdicts, ever

	turn    chan struct{}
	out     atomic.Pointer[transport.Output] // nil until needed, and after a failure
	writer  *router.Writer
	written uint64
}

func newLane(c *client, owner string) *lane {
	l := &lane{client: c, owner: owner, turn: make(chan struct{}, 1), ready: make(chan struct{}, 1)}
	l.ctx, l.cancel = context.WithCancelCause(context.Background())
	return l
}

func (l *lane) String() string {
	if l.owner == "" {
		return "any collector"
	}
	return fmt.Sprintf("collector %q", l.owner)
}

// send returns nil once the transport has taken the request. Otherwise none of it was sent.
func (l *lane) send(ctx context.Context, r *request, body []byte) error {
	select {
	case l.turn <- struct{}{}:
		defer func() { <-l.turn }()
	case <-ctx.Done():
		return l.client.explain(ctx, "no room at", l)
	}
	if l.out.Load() == nil {
		if err := l.client.open(l); err != nil {
			return err
		}
	}
	for {
		space, err := l.writer.Reserve(idSize + len(body))
		if err == nil {
			binary.BigEndian.PutUint64(space, r.id)
			err = l.out.Load().Commit(idSize + copy(space[idSize:], body))
		}
		if err == nil {
			l.written++
			l.client.ledger.written(r, l.written)
			return nil
		}
		if !errors.Is(err, transport.ErrWouldBlock) {
			l.dropIfFailed()
			return err
		}
		select {
		case <-l.ready:
		case <-ctx.Done():
			return l.client.explain(ctx, "no room at", l)
		}
	}
}

// dropIfFailed fails the requests of an output that has failed. The next opens another.
func (l *lane) dropIfFailed() {
	if out := l.out.Load(); out != nil && out.Err() != nil {
		l.drop(out.Err())
	}
}

func (l *lane) drop(cause error) {
	if out := l.out.Swap(nil); out != nil {
		out.Close()
		l.client.ledger.fail(l, cause)
	}
}

// check ends the waits for replies that cannot come. A request that has been rerouted gets a
// whole timeout to turn up at another collector.
func (l *lane) check(now time.Time) {
	if out := l.out.Load(); out != nil {
		l.client.ledger.writeOff(l, now.Add(-max(checkInterval, l.client.cfg.Timeout.Timeout)), out.Stats().Confirmed)
	}
	select {
	case l.turn <- struct{}{}:
		l.dropIfFailed()
		<-l.turn
	default: // the sender that has the turn will notice
	}
}

// close drops what is queued, and fails its requests so that they can go elsewhere.
func (l *lane) close(cause error) {
	l.cancel(cause) // aborts the output, which wakes a sender that waits for room
	l.turn <- struct{}{}
	l.drop(cause)
	<-l.turn
}
