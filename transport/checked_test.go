package transport_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/internal/checked"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func needChecks(t *testing.T) {
	if !checked.Enabled {
		t.Skip("needs the race detector or the build tag shuffled_checked")
	}
}

func panics(t *testing.T, word string, f func()) {
	t.Helper()
	defer func() {
		t.Helper()
		if got := fmt.Sprint(recover()); !strings.Contains(got, word) {
			t.Errorf("the panic is %q, want %q", got, word)
		}
	}()
	f()
}

func TestInCheckedModeARecordReadAfterItsReleaseIsPoison(t *testing.T) {
	needChecks(t)
	for _, size := range []int{100, 3 * bufferSize} {
		t.Run(fmt.Sprint(size), func(t *testing.T) {
			testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				out, in := n.Channel("x", a, b)
				sent := n.Send(out, records("r", 1, size))
				next(t, in)
				stale := in.Record()
				expectEnd(t, n, in)
				sent.Wait()
				if !checked.Poisoned(stale) {
					t.Errorf("the record still reads %.20q", stale)
				}
			})
		})
	}
}

func TestABatchReadAfterItsReleaseOrReleasedTwicePanics(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out, in := n.Channel("x", a, a)
	write(t, out, "only")
	next(t, in)
	batch := in.Batch()
	batch.Release()
	panics(t, "released twice", batch.Release)
	panics(t, "after its release", func() {
		for range batch.All() {
		}
	})
}

func TestInCheckedModeALeakedBatchIsReportedWithWhereItWasTaken(t *testing.T) {
	needChecks(t)
	a, err := transport.NewNode(transport.Config{})
	check(t, err)
	out, err := a.OpenOutput(t.Context(), transport.OutputConfig{Exchange: "x", Producers: 1, To: to(a, 1)})
	check(t, err)
	defer out.Close()
	in, err := a.OpenInput(t.Context(), transport.InputConfig{Exchange: "x"})
	check(t, err)
	defer in.Close()
	write(t, out, "only")
	next(t, in)
	in.Batch()
	fails(t, a.Close(), transport.ErrInvalid, "never released", "checked_test.go")
}
