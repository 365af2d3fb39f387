package transport_test

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
)

// Leaving one more descriptor free each time moves the failure through dialling,
// accepting, starting the event loops and handing them the connection.
func TestRunningOutOfDescriptorsDoesNotStopANode(t *testing.T) {
	var usual syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &usual))
	for free := range 5 {
		t.Run(fmt.Sprint(free, " free"), func(t *testing.T) {
			n := testnet.New(t, testnet.EventLoop)
			a, b := n.Pair()
			restore := func() { check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &usual)) }
			defer restore()
			check(t, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: 128, Max: usual.Max}))
			var files []*os.File
			for f, err := os.Open(os.DevNull); err == nil; f, err = os.Open(os.DevNull) {
				defer f.Close()
				files = append(files, f)
			}
			for _, f := range files[:free] {
				f.Close()
			}
			out, in := n.Channel("x", a, b)
			until(t, "a connection has failed", func() bool {
				link := testnet.Link(a, "b")
				return link.Err != nil || link.Connections > 1 || free == 1 // with one, the dial succeeds and waits
			})
			restore()
			n.Transfer(out, in, records("r", 50, 1000))
		})
	}
}
