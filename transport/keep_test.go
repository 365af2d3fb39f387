package transport_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func replay(t *testing.T, n *testnet.Net, node *transport.Node, consumer int, sources ...transport.Source) *transport.Input {
	t.Helper()
	in, err := node.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x", Subtask: consumer, Events: true}, sources)
	check(t, err)
	t.Cleanup(func() { in.Close() })
	return in
}

func (s script) keep(t *testing.T, n *testnet.Net, node *transport.Node, cfg transport.OutputConfig) {
	t.Helper()
	cfg.To, cfg.Storage, cfg.Producers = to(node, s.consumers), transport.Keep, 1
	out := n.Output(node, cfg)
	check(t, s.write(out))
	check(t, out.Finish(n.Ctx))
	check(t, out.Close())
}

// toKeep describes the only producer of an exchange that is kept.
func toKeep(consumers int) transport.OutputConfig {
	cfg := transport.OutputConfig{Exchange: "x", Producers: 1, Storage: transport.Keep}
	for i := range consumers {
		cfg.To = append(cfg.To, transport.Endpoint{Subtask: i})
	}
	return cfg
}

var fromA = transport.Source{Node: "a"}

func TestKeptOutputIsReadAfterARestartFromAnyPosition(t *testing.T) {
	for _, consumers := range []int{1, 4, 40} {
		t.Run(fmt.Sprint(consumers), func(t *testing.T) {
			dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
			s := script{seed: rand.Uint64(), steps: 3000, consumers: consumers}
			t.Log("seed", s.seed)
			s.keep(t, n, n.Node("a", onDisk(dir)), transport.OutputConfig{Compression: transport.S2})
			a, b := n.Node("a", onDisk(dir), buffers(256)), n.Node("b")
			kept, err := a.Kept()
			if check(t, err); len(kept) != 1 || kept[0].Exchange != "x" || kept[0].Bytes != a.Stats().OnDisk || len(kept[0].Records) != consumers {
				t.Fatalf("kept: %+v", kept)
			}
			var readers []*testnet.Task
			for i := range max(consumers, 12) {
				c := i % consumers
				skip := []uint64{0, rand.N(kept[0].Records[c]), kept[0].Records[c]}[i%3]
				in := replay(t, n, []*transport.Node{a, b}[i%2], c, transport.Source{Node: "a", Skip: skip})
				if got := in.Stats().Subtask; got != c {
					t.Errorf("consumer %d is shown as %d", c, got)
				}
				readers = append(readers, n.Go(func() error { return s.read(in, c, skip, in.Next) }))
			}
			for _, r := range readers {
				r.Wait()
			}
			check(t, a.Release("x", 0))
			if kept, _ = a.Kept(); len(kept) > 0 || a.Stats().OnDisk != 0 || len(filesIn(dir)) > 0 {
				t.Errorf("after its release there are %v and %v", kept, filesIn(dir))
			}
			in := replay(t, n, b, 0, fromA)
			fails(t, s.read(in, 0, 0, in.Next), transport.ErrNotKept, "released", `node "a"`)
		})
	}
}

func TestStoppedAndFailedConsumersOfAKeptOutputDisturbNoOther(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	a, b, c := n.Node("a", onDisk(t.TempDir()), buffers(12)), n.Node("b", buffers(64)), n.Node("c")
	s := script{steps: 10000, consumers: 12}
	early := s.reader(n, replay(t, n, c, 0, fromA), 0) // it opens before the producer
	s.keep(t, n, a, transport.OutputConfig{})
	early.Wait()
	// What has been read for these would fill the producer's memory.
	var stopped []*transport.Input
	for i := range s.consumers {
		stopped = append(stopped, replay(t, n, b, i, fromA))
	}
	until(t, "they are all being served", func() bool {
		for _, in := range stopped {
			if len(in.Stats().Channels) == 0 {
				return false
			}
		}
		return true
	})
	s.reader(n, replay(t, n, c, 1, fromA), 1).Wait()

	var had uint64
	for had < 100 {
		if next(t, stopped[0]); stopped[0].Event() == nil {
			had++
		}
	}
	stopped[0].Abort(errReason)
	again := replay(t, n, c, 0, transport.Source{Node: "a", Skip: had})
	check(t, s.read(again, 0, had, again.Next))
	for i := 1; i < s.consumers; i++ {
		s.reader(n, stopped[i], i).Wait()
	}
}

func TestKeptOutputsOfSeveralNodesInOneFolderAlignTheirBarriers(t *testing.T) {
	dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
	a, b := n.Pair(onDisk(dir))
	const exchange = "../../up/and out"
	for i, node := range []*transport.Node{a, b} {
		out := n.Output(node, transport.OutputConfig{Exchange: exchange, Attempt: 3, Subtask: i, Producers: 2, To: to(node, 2), Storage: transport.Keep})
		check(t, out.Declare("by key"))
		write(t, out, "before")
		emit(t, out, transport.EventBarrier, 1)
		write(t, out, "after")
		check(t, out.End(0))
		check(t, out.Finish(n.Ctx))
	}
	check(t, n.Node("c", onDisk(dir)).Release(exchange, 3)) // which are not its own
	check(t, a.Release(exchange, 2))
	in, err := b.OpenReplay(n.Ctx, transport.InputConfig{Exchange: exchange, Attempt: 3, Events: true}, []transport.Source{fromA, {}})
	check(t, err)
	defer in.Close()
	expect(t, in, "before", "before", "<barrier 1>", "after", "after")
	expectEnd(t, n, in)
	files := filesIn(dir)
	if len(files) != 4 {
		t.Errorf("the files are %q", files)
	}
	for _, path := range files {
		for _, p := range []string{path, filepath.Dir(path)} {
			if info, err := os.Stat(p); err != nil || info.Mode().Perm()&0o077 != 0 || strings.Contains(p[len(dir):], "out") {
				t.Errorf("%s: %v, %v", p, info.Mode(), err)
			}
		}
	}
}

func TestDamageToAKeptOutputIsNamed(t *testing.T) {
	s := script{steps: 3000, consumers: 1}
	for name, damage := range map[string]func(segment string) error{
		"torn":     func(segment string) error { return os.Truncate(segment, 1000) },
		"missing":  os.Remove,
		"vanished": func(segment string) error { return os.RemoveAll(filepath.Dir(filepath.Dir(segment))) },
		"flipped": func(segment string) error {
			data, _ := os.ReadFile(segment)
			data[len(data)/2] ^= 1
			return os.WriteFile(segment, data, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
			a, b := n.Node("a", onDisk(dir)), n.Node("b")
			s.keep(t, n, a, transport.OutputConfig{})
			segment := filesIn(dir)[0]
			check(t, damage(segment))
			err := s.reader(n, replay(t, n, b, 0, fromA), 0).Err()
			if err == nil || errors.Is(err, errWrong) || !strings.Contains(err.Error(), filepath.Dir(segment)) {
				t.Errorf("got %v", err)
			}
			check(t, a.Release("x", 0))
		})
	}
}

func TestKeepFailsByNameAtItsLimit(t *testing.T) {
	dir, n := t.TempDir(), testnet.New(t, testnet.Local)
	a := n.Node("a", onDisk(dir), func(c *transport.Config) { c.SpillLimit = 1 << 20 })
	out := n.Output(a, toKeep(1))
	fails(t, flood(n, out, 100).Err(), transport.ErrQuota, dir)
	until(t, "the files are gone", func() bool { return a.Stats().OnDisk == 0 && len(filesIn(dir)) == 0 })
	until(t, "it is known to have failed", func() bool {
		in := replay(t, n, a, 0, fromA)
		defer in.Close()
		return !in.Next() && errors.Is(in.Err(), transport.ErrNotKept)
	})
}

func TestKeepOutlastsTheOpenTimeoutAndRefusesWhatNeedsConsumers(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Node("a", onDisk(t.TempDir())), n.Node("b")
		cfg := toKeep(2)
		fails(t, errorOf(b.OpenOutput(n.Ctx, cfg)), transport.ErrInvalid, "SpillDir")
		out := n.Output(a, cfg)
		fails(t, errorOf(a.OpenOutput(n.Ctx, cfg)), transport.ErrInvalid, "already open")
		fails(t, out.SetPolicy(inTurn()), transport.ErrInvalid, "kept")
		fails(t, out.SetConsumers(to(b, 1)), transport.ErrInvalid, "kept")
		fails(t, out.Sync(n.Ctx), transport.ErrInvalid, "kept")
		write(t, out, "one")
		fails(t, n.Receive(replay(t, n, b, 0, fromA)).Err(), transport.ErrTimeout, "producer 0")
		time.Sleep(time.Second)
		check(t, out.Finish(n.Ctx))
		fails(t, errorOf(a.OpenOutput(n.Ctx, cfg)), transport.ErrInvalid, "already kept")

		fails(t, n.Receive(replay(t, n, b, 2, fromA)).Err(), transport.ErrMismatch, "consumer 2")
		fails(t, n.Receive(replay(t, n, b, 0, transport.Source{Node: "a", Skip: 2})).Err(), transport.ErrMismatch, "only 1")
		fails(t, n.Receive(replay(t, n, a, 0, transport.Source{Node: "b"})).Err(), transport.ErrNotKept, "SpillDir")
		fails(t, errorOf(b.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x"}, nil)), transport.ErrInvalid, "source")
		fails(t, errorOf(b.OpenReplay(n.Ctx, transport.InputConfig{Exchange: "x", Producers: 2}, []transport.Source{fromA})), transport.ErrInvalid, "source")
		same(t, n.Receive(replay(t, n, b, 0, fromA)).Wait(), [][]byte{[]byte("one")})
		same(t, n.Receive(replay(t, n, b, 1, fromA)).Wait(), nil)
	})
}
