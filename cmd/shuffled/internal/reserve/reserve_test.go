package reserve

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestJobsNeverGetTheReserve(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, net *testnet.Net) {
		node := net.Node("a", func(c *transport.Config) { c.Memory = 1 << 20 })
		buffers := transport.InputConfig{}.MinBuffers()
		r, err := Keep(net.Ctx, node, buffers)
		testnet.Check(t, err)
		defer r.Close()
		var last *transport.Input
		subtask := 0
		open := func(on Opener) error {
			subtask++
			in, err := on.OpenInput(net.Ctx, transport.InputConfig{Exchange: "x", Subtask: subtask, Elastic: true})
			if err == nil {
				last = in
				t.Cleanup(func() { in.Close() })
			}
			return err
		}
		for err == nil {
			err = open(node)
		}
		for range 3 {
			giveBack, err := r.Lend(net.Ctx, node, buffers, open)
			testnet.Check(t, err)
			late, cancel := context.WithTimeout(net.Ctx, time.Minute)
			if _, err := r.Lend(late, node, buffers, open); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("a second loan gives %v", err)
			}
			cancel()
			last.Close()
			giveBack()
			if err := open(node); !errors.Is(err, transport.ErrMemory) {
				t.Fatalf("a job that asks for what was lent gets %v", err)
			}
		}
	})
}
