package transporttest

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// patience is how long a node may take to let go of what it holds, on a busy machine.
const patience = 20 * time.Second

// CheckLeaks fails the test unless the node comes to hold nothing: no subtask is running, every
// reservation is closed, and every batch has been released. It waits up to 20 s for that.
func CheckLeaks(t testing.TB, node *transport.Node) {
	t.Helper()
	for start := time.Now(); ; time.Sleep(time.Millisecond) { // only Stats shows it, so there is no signal
		held := holdings(node.Summary())
		if len(held) == 0 {
			return
		}
		if time.Since(start) > patience {
			t.Errorf("node %q still has %s", node.Name(), strings.Join(held, ", "))
			return
		}
	}
}

func holdings(s transport.Stats) (held []string) {
	for _, o := range s.Outputs {
		held = append(held, fmt.Sprintf("output %d of exchange %q", o.Subtask, o.Exchange))
	}
	for _, in := range s.Inputs {
		held = append(held, fmt.Sprintf("input %d of exchange %q", in.Subtask, in.Exchange))
	}
	if p := s.Pool; p.InUse+p.Guaranteed+p.Borrowed > 0 {
		held = append(held, fmt.Sprintf("%d buffers in use and %d set aside", p.InUse, p.Guaranteed+p.Borrowed))
	}
	if s.LargeBytes > 0 {
		held = append(held, fmt.Sprintf("%d bytes of large records", s.LargeBytes))
	}
	return held
}
