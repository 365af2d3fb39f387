package transport_test

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

const randomBarriers = 6

// A feeder is a producer of one of a union's inputs. It writes records that count up.
type feeder struct {
	before []int // records, by barrier and at last in all; it may finish before it has emitted them all
	read   int
}

func (f *feeder) writtenBefore(barrier int64) int {
	return f.before[min(int(barrier), len(f.before))-1]
}

func (f *feeder) run(n *testnet.Net, out *transport.Output, barriers []transport.Event, r *rand.Rand) error {
	written := 0
	for i, upTo := range f.before {
		for ; written < upTo; written++ {
			if err := out.Write(0, numbered(written, 4+r.IntN(300))); err != nil {
				return err
			}
		}
		time.Sleep(time.Duration(r.IntN(50)) * time.Millisecond)
		if i == len(f.before)-1 {
			break
		}
		if err := out.Emit(0, barriers[i]); err != nil {
			return err
		}
	}
	return out.Finish(n.Ctx)
}

// fedInput opens an input whose producers emit the same barriers, of which the third may be gated.
func fedInput(n *testnet.Net, r *rand.Rand, exchange string, nodes []*transport.Node) (*transport.Input, []*feeder) {
	barriers := make([]transport.Event, randomBarriers)
	for i := range barriers {
		barriers[i] = overtaking(int64(i + 1))
		barriers[i].OvertakeAfter = time.Duration(r.IntN(3)) * 20 * time.Millisecond
	}
	if r.IntN(3) == 0 {
		barriers[2] = transport.Event{Kind: transport.EventBarrier, Value: 3, Gated: true}
	}
	at, feeders := nodes[r.IntN(2)], make([]*feeder, 1+r.IntN(2))
	for p := range feeders {
		f, total := new(feeder), 0
		for range min(1+r.IntN(3*randomBarriers), randomBarriers+1) {
			total += r.IntN(2) * r.IntN(200)
			f.before = append(f.before, total)
		}
		out, own := n.Output(nodes[r.IntN(2)], transport.OutputConfig{Exchange: exchange, Subtask: p, To: to(at, 1)}), rand.New(rand.NewPCG(r.Uint64(), 0))
		n.Go(func() error { return f.run(n, out, barriers, own) })
		feeders[p] = f
	}
	return n.Input(at, transport.InputConfig{Exchange: exchange, Producers: len(feeders), Events: true}), feeders
}

func numberOf(record []byte) int { return int(binary.BigEndian.Uint32(record[len(record)-4:])) }

// checkCut checks that what has been read and what a barrier lists are all that was written before it.
func checkCut(t *testing.T, e *transport.Event, feeders [][]*feeder) {
	listed := map[*feeder]int{}
	for u := range e.Overtaken() {
		f := feeders[u.Input][u.Producer.Subtask]
		if numberOf(u.Record) != f.read+listed[f] {
			t.Fatalf("barrier %d lists record %d after %d", e.Value, numberOf(u.Record), f.read+listed[f])
		}
		listed[f]++
	}
	for _, of := range feeders {
		for _, f := range of {
			if f.read+listed[f] != f.writtenBefore(e.Value) || e.Gated && e.Overtook {
				t.Fatalf("%+v comes with %d records read and %d listed, of %v", e, f.read, listed[f], f.before)
			}
		}
	}
}

func TestEveryBarrierOfAUnionCutsAllItsInputsExactly(t *testing.T) {
	overtook := 0
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				r := rand.New(rand.NewPCG(seed, 0))
				a, b := n.Pair()
				inputs := make([]*transport.Input, 2+r.IntN(2))
				feeders := make([][]*feeder, len(inputs))
				for i := range inputs {
					inputs[i], feeders[i] = fedInput(n, r, fmt.Sprint(i), []*transport.Node{a, b})
				}
				u, err := transport.NewUnion(inputs...)
				check(t, err)
				u.SetDeadline(time.Now().Add(time.Minute))
				var last int64
				for u.Next() {
					e := u.Event()
					if e == nil {
						f := feeders[u.Index()][inputs[u.Index()].Producer().Subtask]
						if numberOf(u.Record()) != f.read {
							t.Fatalf("record %d comes in place of %d", numberOf(u.Record()), f.read)
						}
						f.read++
						time.Sleep(time.Duration(r.IntN(1000)) * time.Microsecond)
						if last >= 3 && r.IntN(200) == 0 {
							check(t, u.DropBarrier(last+1))
						}
						continue
					}
					if e.Value != last+1 {
						t.Fatalf("%+v follows barrier %d", e, last)
					}
					last = e.Value
					if e.Kind == transport.EventBarrier {
						checkCut(t, e, feeders)
						u.Proceed()
					}
					if e.Overtook {
						overtook++
					}
				}
				check(t, u.Err())
				checkCut(t, &transport.Event{Value: randomBarriers + 1}, feeders)
			})
		})
	}
	if overtook < 40 {
		t.Errorf("only %d barriers have overtaken", overtook)
	}
}
