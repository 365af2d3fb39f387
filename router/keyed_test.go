package router_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/router"
	"github.com/shuffled/shuffled/transport"
)

func newTable(t testing.TB, groups, subtasks int) *router.Table {
	t.Helper()
	table, err := router.NewTable(groups, subtasks)
	check(t, err)
	return table
}

func byKey(t testing.TB, out *transport.Output, cfg router.KeyConfig) *router.KeyWriter {
	t.Helper()
	w, err := router.ByKey(out, cfg)
	check(t, err)
	return w
}

func TestEachKeyGoesToItsOwnerInOrder(t *testing.T) {
	const width = 4
	all := testnet.Records("r", 1000, 12, 12, 3000)
	keyOf := func(record []byte) []byte { return record[6:8] }
	table := newTable(t, router.DefaultGroups, width)
	want := make([][][]byte, width)
	for _, record := range all {
		group, err := router.XXHash().Group(keyOf(record), table.Groups())
		check(t, err)
		want[table.Owner(group)] = append(want[table.Owner(group)], record)
	}
	testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		to := testnet.To(b, width)
		slices.Reverse(to) // the subtask counts, and not the channel
		out := n.Output(a, transport.OutputConfig{To: to})
		got, w := consumers(n, b, width, 0), byKey(t, out, router.KeyConfig{})
		for _, record := range all[:500] {
			check(t, w.Write(keyOf(record), record))
		}
		for _, record := range all[500:] {
			space, err := w.Reserve(keyOf(record), len(record))
			check(t, err)
			check(t, out.Commit(copy(space, record)))
		}
		check(t, out.Finish(n.Ctx))
		for i := range want {
			testnet.Same(t, got[i].Wait(), want[i])
		}
	})
}

func TestProducersThatDisagreeAreRefusedWithBothNamed(t *testing.T) {
	first := router.KeyConfig{Hash: router.XXHash(), Table: newTable(t, 4, 2)}
	swapped, err := router.TableOf([]int{1, 0, 0, 1}, 2)
	check(t, err)
	for name, second := range map[string]router.KeyConfig{
		"hash":   {Hash: router.Kafka(), Table: first.Table},
		"owners": {Hash: first.Hash, Table: swapped},
	} {
		t.Run(name, func(t *testing.T) {
			testnet.Each(t, testnet.All, func(t *testing.T, n *testnet.Net) {
				a, b := n.Pair()
				var outs []*transport.Output
				for p, cfg := range []router.KeyConfig{first, second} {
					outs = append(outs, n.Output(a, transport.OutputConfig{Subtask: p, To: testnet.To(b, 2)}))
					byKey(t, outs[p], cfg)
				}
				words := []string{first.Hash.Name, second.Hash.Name, first.Table.String(), second.Table.String()}
				fails(t, n.Receive(n.Input(b, transport.InputConfig{Producers: 2})).Err(), transport.ErrMismatch, words...)
				for _, out := range outs {
					fails(t, out.Finish(n.Ctx), transport.ErrMismatch, words...)
				}
			})
		})
	}
}

func TestByKeyRefusesWhatDoesNotFitTheOutput(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out := n.Output(a, transport.OutputConfig{To: testnet.To(a, 3)[1:]})
	for word, c := range map[string]struct {
		cfg   router.KeyConfig
		cause error
	}{
		"a name and a function":  {router.KeyConfig{Hash: router.Hash{Name: "mine"}}, transport.ErrInvalid},
		"the table is empty":     {router.KeyConfig{Table: new(router.Table)}, transport.ErrInvalid},
		"the table has 3":        {router.KeyConfig{Table: newTable(t, 8, 3)}, transport.ErrMismatch},
		"must be subtasks 0 to ": {router.KeyConfig{}, transport.ErrMismatch},
	} {
		_, err := router.ByKey(out, c.cfg)
		fails(t, err, c.cause, word)
	}
}

func TestAKeyThatTheHashRejectsLeavesTheWriterUsable(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out, in := n.Channel("x", a, a)
	errEmpty := errors.New("no key")
	w := byKey(t, out, router.KeyConfig{Table: newTable(t, 4, 1), Hash: router.Hash{Name: "length", Group: func(key []byte, _ int) (int, error) {
		if len(key) == 0 {
			return 0, errEmpty
		}
		return len(key), nil
	}}})
	fails(t, w.Write(nil, []byte("lost")), errEmpty)
	fails(t, w.Write([]byte("long"), []byte("lost")), transport.ErrInvalid, `"length" gave group 4 of 4`)
	check(t, w.Write([]byte("ok"), []byte("kept")))
	n.Send(out, nil)
	testnet.Same(t, n.Receive(in).Wait(), [][]byte{[]byte("kept")})
}

func TestKeyStatsShowTheHotKeyAndItsGroup(t *testing.T) {
	const count = 40_000
	n := testnet.New(t, testnet.Local)
	a := n.Node("a")
	out := n.Output(a, transport.OutputConfig{To: testnet.To(a, 1)})
	consumers(n, a, 1, 0)
	w := byKey(t, out, router.KeyConfig{Table: newTable(t, 16, 1), Stats: true})
	for i := range count / 2 {
		check(t, errors.Join(w.Write([]byte("hot"), nil), w.Write(fmt.Append(nil, i), nil)))
	}
	group, err := router.XXHash().Group([]byte("hot"), 16)
	check(t, err)
	s, total := w.Stats(), uint64(0)
	for _, records := range s.Groups {
		total += records
	}
	if total != count || s.Groups[group] < count/2 || s.Hot[0].Key != "hot" || s.Hot[0].Records < count/4 || s.Hot[0].Records > count*3/4 {
		t.Errorf("got %+v", s)
	}
}

func BenchmarkKeyWriter(b *testing.B) {
	n := testnet.New(b, testnet.Local)
	a := n.Node("a")
	out := n.Output(a, transport.OutputConfig{To: testnet.To(a, 4)})
	for i := range 4 {
		in := n.Input(a, transport.InputConfig{Subtask: i})
		n.Go(func() error {
			for in.Next() {
				_ = in.Record()
			}
			return in.Err()
		})
	}
	w, records, i := byKey(b, out, router.KeyConfig{}), testnet.Records("r", 1024, 100), 0
	b.ReportAllocs()
	for ; b.Loop(); i++ {
		if record := records[i%1024]; w.Write(record[:8], record) != nil {
			break
		}
	}
	check(b, out.Finish(n.Ctx))
}
