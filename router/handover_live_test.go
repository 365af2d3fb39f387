package router_test

import (
	"errors"
	"fmt"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

const (
	liveGroups    = 24
	liveProducers = 2
)

// firstByte makes each group one key.
var firstByte = router.Hash{Name: "first byte", Group: func(key []byte, _ int) (int, error) { return int(key[0]), nil }}

// groupState counts a group's records by producer.
type groupState [liveProducers]int

// keepState is a consumer that checks each record against its group's state, and
// hands that over through the mailboxes. It leaves its last state in them too.
func keepState(n *testnet.Net, in *transport.Input, state map[int]*groupState, mail func(barrier int64, group int) chan *groupState) error {
	for in.Next() {
		if h, ok := router.HandoverOf(in.Event()); ok {
			barrier := in.Event().Value
			for _, m := range h.Lost {
				mail(barrier, m.Group) <- state[m.Group]
				delete(state, m.Group)
			}
			for _, m := range h.Gained {
				select {
				case state[m.Group] = <-mail(barrier, m.Group):
				case <-n.Ctx.Done():
				}
			}
			if len(h.Gained) > 0 {
				in.Proceed()
			}
			continue
		}
		record, from := in.Record(), in.Producer().Subtask
		s := state[int(record[0])]
		if s == nil || byte(s[from]) != record[1] {
			return fmt.Errorf("record %v of producer %d meets state %v", record[:2], from, s)
		}
		s[from]++
	}
	for group, s := range state {
		mail(0, group) <- s
	}
	return in.Err()
}

func TestALiveRescaleKeepsEveryKeysOrderAndState(t *testing.T) {
	const rounds = 40 // of one record to each group, under each table
	tables := []*router.Table{newTable(t, liveGroups, 4)}
	for _, subtasks := range []int{6, 3} {
		next, _, err := tables[len(tables)-1].Rescale(subtasks, router.Weights{})
		check(t, err)
		tables = append(tables, next)
	}
	for _, mode := range []string{"blocking", "non-blocking"} {
		t.Run(mode, func(t *testing.T) {
			testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				var boxes [3][liveGroups]chan *groupState
				for i := range len(boxes) * liveGroups {
					boxes[i/liveGroups][i%liveGroups] = make(chan *groupState, 1)
				}
				var tasks []*testnet.Task
				for c := range 6 {
					state := map[int]*groupState{}
					for group := range liveGroups {
						if tables[0].Owner(group) == c {
							state[group] = new(groupState)
						}
					}
					in := n.Input(b, transport.InputConfig{Subtask: c, Producers: liveProducers, Events: true})
					tasks = append(tasks, n.Go(func() error {
						return keepState(n, in, state, func(barrier int64, group int) chan *groupState { return boxes[barrier][group] })
					}))
				}
				for p, node := range []*transport.Node{a, b} {
					cfg, ready := transport.OutputConfig{Subtask: p, To: testnet.To(b, 4)}, make(chan struct{}, 1)
					if mode == "non-blocking" {
						cfg.Ready = ready
					}
					out := n.Output(node, cfg)
					w := byKey(t, out, router.KeyConfig{Hash: firstByte, Table: tables[0]})
					tasks = append(tasks, n.Go(func() error {
						var err error
						try := func(call func() error) {
							for err == nil {
								if err = call(); !errors.Is(err, transport.ErrWouldBlock) {
									return
								}
								<-ready
								err = nil
							}
						}
						for i, table := range tables {
							if i > 0 {
								try(func() error { return w.Rescale(int64(i), table, testnet.To(b, table.Subtasks())) })
							}
							for r := range rounds * liveGroups {
								record := append([]byte{byte(r % liveGroups), byte(i*rounds + r/liveGroups)}, make([]byte, 100)...)
								try(func() error { return w.Write(record, record) })
							}
						}
						try(func() error { return out.Finish(n.Ctx) })
						return err
					}))
				}
				for _, task := range tasks {
					task.Wait()
				}
				for group, box := range boxes[0] {
					if len(box) == 0 || *<-box != (groupState{3 * rounds, 3 * rounds}) {
						t.Errorf("group %d has lost records or its state", group)
					}
				}
			})
		})
	}
}

func TestARescaleThatIsInterruptedMustBeRepeatedFirst(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	ready := make(chan struct{}, 1)
	out := n.Output(a, transport.OutputConfig{To: testnet.To(a, 2), Ready: ready})
	table, next := newTable(t, 4, 2), newTable(t, 4, 1)
	w := byKey(t, out, router.KeyConfig{Hash: firstByte, Table: table})
	fails(t, w.Rescale(1, newTable(t, 8, 1), testnet.To(a, 1)), transport.ErrMismatch, "4 groups", "has 8")
	fails(t, w.Rescale(1, next, []transport.Endpoint{{Node: "b"}}), transport.ErrInvalid, "cannot move")

	for out.Emit(1, transport.Event{Kind: transport.EventCustom}) == nil { // until its queue is full
		continue
	}
	fails(t, w.Rescale(1, next, testnet.To(a, 1)), transport.ErrWouldBlock)
	fails(t, w.Write([]byte{0}, nil), transport.ErrInvalid, "Rescale")
	fails(t, w.Rescale(2, next, testnet.To(a, 1)), transport.ErrInvalid, "Rescale")

	n.Receive(n.Input(a, transport.InputConfig{Subtask: 1, Events: true}))
	testnet.Until(t, "the rescale goes through", func() bool { return w.Rescale(1, next, testnet.To(a, 1)) == nil })
	check(t, w.Write([]byte{3}, []byte("moved")))
	in := n.Input(a, transport.InputConfig{Events: true})
	in.Next()
	if h, ok := router.HandoverOf(in.Event()); !ok || len(h.Gained) != 2 || h.Subtasks != 1 {
		t.Fatalf("got %+v", h)
	}
	if in.Proceed(); !in.Next() || string(in.Record()) != "moved" {
		t.Errorf("after one barrier came %q or %+v", in.Record(), in.Event())
	}
}

func TestProducersThatRescaleToDifferentTablesFailTheirConsumers(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	for p, owners := range [][]int{{0, 1, 2, 1}, {0, 1, 1, 2}} { // alike for consumer 0
		next, err := router.TableOf(owners, 3)
		check(t, err)
		out := n.Output(a, transport.OutputConfig{Subtask: p, To: testnet.To(a, 3)})
		check(t, byKey(t, out, router.KeyConfig{Table: newTable(t, 4, 3)}).Rescale(1, next, testnet.To(a, 3)))
	}
	fails(t, n.Receive(n.Input(a, transport.InputConfig{Producers: 2, Events: true})).Err(), transport.ErrMismatch, "barrier 1")
}
