package transport_test

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestALostLinkIsLoggedAtTheDefaultLevel(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		var log strings.Builder
		relay := n.Relay("b")
		a, b := n.Node("a", func(c *transport.Config) { c.Logger = slog.New(slog.NewTextHandler(&log, nil)) }), n.Node("b")
		out, _ := n.Channel("x", a, b)
		untilOpen(t, out)
		relay.Stall()
		time.Sleep(time.Minute)
		synctest.Wait()
		for _, line := range []string{`level=WARN msg="link down" peer=b`, `level=WARN msg="link given up" peer=b`} {
			if strings.Count(log.String(), line) != 1 {
				t.Errorf("want %s once in:\n%s", line, &log)
			}
		}
	})
}
