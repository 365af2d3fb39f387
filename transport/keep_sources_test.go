package transport_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

func TestAnOutputsCountOfProducersIsChecked(t *testing.T) {
	n := testnet.New(t, testnet.Local)
	a := n.Node("a", onDisk(t.TempDir()))
	for word, cfg := range map[string]transport.OutputConfig{
		"out of range":           {Producers: -1},
		"counted from zero":      {Producers: 2, Subtask: 2},
		"OutputConfig.Producers": {Storage: transport.Keep},
	} {
		cfg.Exchange, cfg.To = "x", to(a, 1)
		fails(t, errorOf(a.OpenOutput(n.Ctx, cfg)), transport.ErrInvalid, word)
	}
}

func TestAReplayHasAllItsSourcesOrFails(t *testing.T) {
	dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
	a, b := n.Pair(onDisk(dir))
	// Producers 0 and 1 are on a and 2 is on b. All write to consumer 0, and each to one more.
	for producer, node := range []*transport.Node{a, a, b} {
		out := n.Output(node, transport.OutputConfig{
			Subtask: producer, Producers: 3, To: []transport.Endpoint{{}, {Subtask: 10 + producer}}, Storage: transport.Keep,
		})
		check(t, out.Write(transport.All, []byte("record")))
		check(t, out.Finish(n.Ctx))
	}
	n.Node("a", onDisk(dir)) // which has only the files to go by
	fromB := transport.Source{Node: "b"}
	for _, c := range []struct {
		cfg     transport.InputConfig
		sources []transport.Source
		refusal string
	}{
		{transport.InputConfig{}, []transport.Source{fromA, fromA, fromB}, ""},
		{transport.InputConfig{}, []transport.Source{fromA, fromA}, "has only 2 sources"},
		{transport.InputConfig{}, []transport.Source{fromA, fromA, fromB, fromB}, "has 3 producers"},
		{transport.InputConfig{Producers: 1}, []transport.Source{fromA}, "output of producer 1"},
		{transport.InputConfig{FirstProducer: 1}, []transport.Source{fromA, fromB}, "output of producer 0"},
		{transport.InputConfig{Subtask: 10}, []transport.Source{fromA}, "InputConfig.Producers"},
		{transport.InputConfig{Subtask: 10, Producers: 1}, []transport.Source{fromA}, ""},
		{transport.InputConfig{Subtask: 12, FirstProducer: 2}, []transport.Source{fromB}, ""},
		{transport.InputConfig{Subtask: 12, FirstProducer: 2}, []transport.Source{fromB, fromB}, "has 3 producers"},
	} {
		c.cfg.Exchange = "x"
		in, err := b.OpenReplay(n.Ctx, c.cfg, c.sources)
		check(t, err)
		got, err := n.Receive(in).Result()
		if c.refusal != "" {
			fails(t, err, transport.ErrMismatch, c.refusal)
		} else if err != nil || len(got) != len(c.sources) {
			t.Errorf("%+v gets %q, %v", c, got, err)
		}
		check(t, in.Close())
	}
}

// The fixture was written by that commit. Producers 0 and 1 wrote to consumers 0 and 1, and
// producer 2 only to consumer 0.
func TestOutputsKeptByTheFirstReleaseReplayWholeOrFail(t *testing.T) {
	dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
	check(t, os.CopyFS(dir, os.DirFS("testdata/kept-af9fdb4")))
	n.Node("a", onDisk(dir))
	b := n.Node("b")
	in := replay(t, n, b, 1, fromA, fromA)
	same(t, sorted([][]byte{[]byte(next(t, in)), []byte(next(t, in))}), [][]byte{[]byte("0 to 1"), []byte("1 to 1")})
	expect(t, in, "<barrier 1>", strings.Repeat("large", 300))
	expectEnd(t, n, in)

	in = replay(t, n, b, 0, fromA, fromA, fromA)
	same(t, sorted([][]byte{[]byte(next(t, in)), []byte(next(t, in)), []byte(next(t, in))}), [][]byte{[]byte("0 to 0"), []byte("1 to 0"), []byte("2 to 0")})
	expect(t, in, "<barrier 1>")
	expectEnd(t, n, in)
	fails(t, n.Receive(replay(t, n, b, 0, fromA, fromA)).Err(), transport.ErrMismatch, "producer 2")

	// Nobody can tell whom an output without its manifest was for.
	manifests, _ := filepath.Glob(dir + "/*-2.kept/manifest")
	check(t, os.Remove(manifests[0]))
	n.Node("a", onDisk(dir))
	fails(t, n.Receive(replay(t, n, n.Node("b"), 1, fromA, fromA)).Err(), transport.ErrMismatch, "producer 2")
}
