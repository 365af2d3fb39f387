package transport_test

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// mergeSorted reads an input's producers in the order of their records.
func mergeSorted(in *transport.Input, producers int) (merged [][]byte, err error) {
	heads := make([][]byte, producers)
	advance := func(p int) {
		if heads[p] = nil; in.NextFrom(p) {
			heads[p] = in.Copy()
		} else if !errors.Is(in.Err(), transport.ErrProducerEnded) {
			err = in.Err()
		}
	}
	for p := range heads {
		advance(p)
	}
	for err == nil {
		least := -1
		for p, head := range heads {
			if head != nil && (least < 0 || bytes.Compare(head, heads[least]) < 0) {
				least = p
			}
		}
		if least < 0 {
			return merged, in.Err()
		}
		merged = append(merged, heads[least])
		advance(least)
	}
	return nil, err
}

var rowSizes = map[string][]int{"small": {9}, "mixed": {9, 9, 2000, 9, 9, 9, bufferSize + 9, 9, 9, 9, 9}}

func TestOneConsumerMergesAnyAmountWithoutASetting(t *testing.T) {
	for name, sizes := range rowSizes {
		t.Run(name, func(t *testing.T) {
			atEachWidth(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
				all := records("r", 2000, sizes...)
				outs, in := fanIn(n, a, b, transport.InputConfig{Producers: width})
				parts := make([][][]byte, width)
				for i, record := range all { // first in turn, and then in long runs
					p := i % width
					if i >= 1000 {
						p = i / 150 % width
					}
					parts[p] = append(parts[p], record)
				}
				var sent []*testnet.Task
				for p, out := range outs {
					sent = append(sent, n.Send(out, parts[p]))
				}
				got, err := mergeSorted(in, width)
				check(t, err)
				same(t, got, all)
				for _, task := range sent {
					task.Wait()
				}
			})
		})
	}
}

func TestPartitionedMergesCompleteWithinRunAhead(t *testing.T) {
	for name, sizes := range rowSizes {
		t.Run(name, func(t *testing.T) {
			atEachWidth(t, func(_ *testing.T, n *testnet.Net, a, b *transport.Node, width int) {
				all := records("r", 3000, sizes...)
				outs, ins := allToAll(n, a, b, width, transport.OutputConfig{RunAhead: len(bytes.Join(all, []byte("..."))) / width * 11 / 10})
				// Each producer's runs go to the consumer that needs them last.
				consumerOf := func(i int) int { return (i%width + i/(50*width)) % width }
				var tasks []*testnet.Task
				for p := range width {
					tasks = append(tasks, n.Go(func() error {
						for i := p; i < len(all); i += width {
							if err := outs[p].Write(consumerOf(i), all[i]); err != nil {
								return err
							}
						}
						return outs[p].Finish(n.Ctx)
					}), n.Go(func() error {
						var want [][]byte
						for i := range all {
							if consumerOf(i) == p {
								want = append(want, all[i])
							}
						}
						got, err := mergeSorted(ins[p], width)
						if err == nil && !slices.EqualFunc(got, want, bytes.Equal) {
							err = fmt.Errorf("consumer %d merged %d records, which are not its %d in order", p, len(got), len(want))
						}
						return err
					}))
				}
				for _, task := range tasks {
					task.Wait()
				}
			})
		})
	}
}

func TestNextGoesOnWithAllProducersAfterNextFrom(t *testing.T) {
	onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 3})
		for _, wrong := range []int{-1, 3} {
			in.NextFrom(wrong)
			fails(t, in.Err(), transport.ErrInvalid, "not one of")
		}
		others := []*testnet.Task{n.Send(outs[0], records("a", 50, 10)), n.Send(outs[2], records("c", 50, 10))}
		chosen := n.Send(outs[1], records("b", 50, 10))
		var got [][]byte
		for in.NextFrom(1) {
			got = append(got, in.Copy())
		}
		fails(t, in.Err(), transport.ErrProducerEnded)
		same(t, got, records("b", 50, 10))
		chosen.Wait()
		same(t, sorted(n.Receive(in).Wait()), slices.Concat(records("a", 50, 10), records("c", 50, 10)))
		check(t, errors.Join(others[0].Err(), others[1].Err()))
	})
}

func TestAMergeHearsOfAFailureOfAProducerThatItIsNotReading(t *testing.T) {
	onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
		outs, in := fanIn(n, a, b, transport.InputConfig{Producers: 2})
		untilOpen(t, outs[1])
		outs[1].Abort(errReason)
		in.NextFrom(0)
		fails(t, in.Err(), transport.ErrAborted, errReason.Error())
	})
}

func TestStatsShowWhoWaitsForWhomInADeadlock(t *testing.T) {
	onEachLink(t, func(t *testing.T, n *testnet.Net, a, b *transport.Node) {
		outs, ins := allToAll(n, a, b, 2, transport.OutputConfig{})
		for i := range 2 {
			n.Go(func() error {
				for {
					if err := outs[i].Write(i, []byte("row")); err != nil {
						return err
					}
				}
			})
			n.Go(func() error { ins[i].NextFrom(1 - i); return nil })
		}
		awaited := func(channels []transport.ChannelStats) (others []int) {
			for _, c := range channels {
				if c.Awaited {
					others = append(others, c.Other.Subtask)
				}
			}
			return others
		}
		until(t, "the cycle shows", func() bool {
			return fmt.Sprint(awaited(outs[0].Stats().Channels), awaited(ins[0].Stats().Channels),
				awaited(outs[1].Stats().Channels), awaited(ins[1].Stats().Channels)) == "[0] [1] [1] [0]"
		})
	})
}
