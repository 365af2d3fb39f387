package sender

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/transport"
)

// Drain asks a node to drain, and returns once it has. The node has startWait to
// be reached. If ctx ends later than that, the node drains all the same.
func Drain(ctx context.Context, from *transport.Node, node string, startWait time.Duration) error {
	reach, cancel := context.WithTimeout(ctx, startWait)
	defer cancel()
	s, err := dial(reach, from, node, 0, protocol.Request{Op: protocol.OpDrain})
	if err != nil {
		if ctx.Err() == nil && reach.Err() != nil {
			return fmt.Errorf("node %q did not answer within %v: %w", node, startWait, whyDown(from, node))
		}
		return fmt.Errorf("node %q: %w", node, err)
	}
	defer s.close()
	defer context.AfterFunc(ctx, func() { s.abort(context.Cause(ctx)) })()
	for {
		kind, body, err := s.next()
		var n protocol.Notice
		if err == nil && kind == protocol.KindNotice {
			n, err = protocol.ParseNotice(body)
		}
		switch {
		case err != nil:
			return fmt.Errorf("node %q: %w", node, err)
		case n.Op == protocol.OpRefused:
			return fmt.Errorf("node %q: %s", node, admin.Printable(n.Text))
		case n.Op == protocol.OpDrained:
			return nil
		}
	}
}

// whyDown returns why there is no connection to a node, or nil if there is one.
func whyDown(from *transport.Node, node string) error {
	link := admin.LinkTo(from, node)
	if link.Connected || node == from.Name() {
		return nil
	}
	return cmp.Or(link.Err, errUnreached)
}
