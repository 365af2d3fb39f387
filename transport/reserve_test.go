package transport_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// reservedQuery runs an exchange whose producers are on one node and consumers on another.
func reservedQuery(n *testnet.Net, a, b *transport.Node, name string, width int) (err error) {
	var ins []transport.InputConfig
	var outs []transport.OutputConfig
	for i := range width {
		ins = append(ins, transport.InputConfig{Exchange: name, Subtask: i, Producers: width})
		outs = append(outs, transport.OutputConfig{Exchange: name, Subtask: i, To: to(b, width), RunAhead: bufferSize})
	}
	var atA, atB *transport.Reservation
	if a == b {
		atA, err = a.Reserve(n.Ctx, ins, outs)
		atB = atA
	} else if atA, err = a.Reserve(n.Ctx, nil, outs); err == nil {
		atB, err = b.Reserve(n.Ctx, ins, nil)
	}
	if err != nil {
		return err
	}
	defer atA.Close()
	defer atB.Close()
	var tasks []*testnet.Task
	for i := range width {
		in, inErr := atB.OpenInput(n.Ctx, ins[i])
		out, outErr := atA.OpenOutput(n.Ctx, outs[i])
		if inErr != nil || outErr != nil {
			return errors.Join(inErr, outErr)
		}
		defer in.Close()
		defer out.Close()
		tasks = append(tasks, n.Receive(in), broadcast(n, out, name))
	}
	for _, task := range tasks {
		err = errors.Join(err, task.Err())
	}
	return err
}

func TestQueriesThatReserveAreNeverRefusedAndNeverStuck(t *testing.T) {
	onEachLink(t, func(_ *testing.T, n *testnet.Net, a, b *transport.Node) {
		var queries []*testnet.Task
		for q := range 150 {
			queries = append(queries, n.Go(func() error { return reservedQuery(n, a, b, fmt.Sprint("q", q), 1+q%8) }))
		}
		for _, q := range queries {
			q.Wait()
		}
	}, buffers(64))
}

func TestReservationsAreServedInTurn(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a", buffers(20))
		reserve := func(ctx context.Context, inputs int) *testnet.Task {
			defer synctest.Wait()
			return n.Go(func() error {
				r, err := a.Reserve(ctx, make([]transport.InputConfig, inputs), nil)
				if err == nil {
					r.Close()
				}
				return err
			})
		}
		fails(t, reserve(n.Ctx, 11).Err(), transport.ErrMemory)
		first, err := a.Reserve(n.Ctx, make([]transport.InputConfig, 6), nil)
		check(t, err)
		defer first.Close()

		ctx, cancel := context.WithCancelCause(n.Ctx)
		large, small := reserve(ctx, 10), reserve(n.Ctx, 1)
		if !small.Running() {
			t.Error("a small reservation has overtaken a large one")
		}
		cancel(errReason)
		fails(t, large.Err(), errReason)
		small.Wait()

		waiting := reserve(n.Ctx, 10)
		check(t, a.Close())
		fails(t, waiting.Err(), transport.ErrClosed)
	})
}

func TestReserveRefusesWhatOpenWould(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	for _, runAhead := range []int{-1 << 20, 1<<63 - 1} {
		fails(t, errorOf(a.Reserve(n.Ctx, nil, []transport.OutputConfig{{RunAhead: runAhead}})), transport.ErrInvalid, "RunAhead")
	}
}

func TestAReservationServesARetryOnAFullNode(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a", buffers(8)), n.Node("b")
		cfg := transport.InputConfig{Exchange: "x", Producers: 1}
		r, err := a.Reserve(n.Ctx, []transport.InputConfig{cfg}, nil)
		check(t, err)
		defer r.Close()
		for i := range 3 {
			n.Input(a, transport.InputConfig{Exchange: "others", Subtask: i, Elastic: true})
		}
		first, err := r.OpenInput(n.Ctx, cfg)
		check(t, err)
		check(t, n.Output(b, transport.OutputConfig{Exchange: "x", To: to(a, 1)}).Write(0, []byte("kept")))
		if !first.Next() {
			t.Fatal(first.Err())
		}
		batch := first.Batch()
		first.Close()

		cfg.Attempt++
		retry := n.Go(func() error {
			in, err := r.OpenInput(n.Ctx, cfg)
			if err == nil {
				in.Close()
			}
			return err
		})
		if synctest.Wait(); !retry.Running() {
			t.Error("the retry has not waited for the batch")
		}
		batch.Release()
		retry.Wait()
	})
}
