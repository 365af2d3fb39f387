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
		r, err := Keep(node, seatBuffers)
		testnet.Check(t, err)
		defer r.Close()
		var last *transport.Input
		subtask := 0
		open := func() error {
			subtask++
			in, err := node.OpenInput(net.Ctx, transport.InputConfig{Exchange: "x", Subtask: subtask, Elastic: true})
			if err == nil {
				last = in
				t.Cleanup(func() { in.Close() })
			}
			return err
		}
		for err == nil {
			err = r.Open(open)
		}
		for range 3 {
			giveBack, err := r.Lend(net.Ctx, seatBuffers, open)
			testnet.Check(t, err)
			late, cancel := context.WithTimeout(net.Ctx, time.Minute)
			if _, err := r.Lend(late, seatBuffers, open); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("a second loan gives %v", err)
			}
			cancel()
			giveBack() // too soon, as when an output's last frame is still on its way
			last.Close()
			if err := r.Open(open); !errors.Is(err, transport.ErrMemory) {
				t.Fatalf("a job that asks for what was lent gets %v", err)
			}
		}
	})
}
