package sender

import (
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/job/protocol"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestASessionEndsWhenItsNodeGoesWithoutAnswering(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, net *testnet.Net) {
		node := net.Node("a")
		control := net.Input(node, transport.InputConfig{Exchange: protocol.ControlExchange, Elastic: true})
		s, err := dial(net.Ctx, net.Node("b"), "a", 1, protocol.Request{Op: protocol.OpDrain})
		testnet.Check(t, err)
		defer s.close()
		if !control.Next() {
			t.Fatal(control.Err())
		}
		testnet.Check(t, node.Close())
		began := time.Now()
		if _, _, err := s.next(); err == nil || time.Since(began) > time.Second {
			t.Errorf("got %v after %v", err, time.Since(began))
		}
	})
}
