package driver

import (
	"io"
	"math"
	"net"
	"net/netip"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

// faulty returns a stack that passes a stream's records through spoil.
func faulty(spoil func(records [][]byte) [][]byte) worker.Stack {
	return worker.Stream(worker.SendBuffered, func(s *worker.Sink, r io.Reader) error {
		all, err := io.ReadAll(r)
		var records [][]byte
		for framed := range slices.Chunk(all, 4+100) {
			records = append(records, framed[4:])
		}
		for _, record := range spoil(records) {
			s.Take(record)
		}
		return err
	})
}

func TestMain(m *testing.M) {
	stacks := worker.Stacks()
	stacks["sound"] = faulty(func(r [][]byte) [][]byte { return r })
	stacks["loses"] = faulty(func(r [][]byte) [][]byte { return r[:len(r)-1] })
	stacks["repeats"] = faulty(func(r [][]byte) [][]byte { return slices.Insert(r, 5, r[5]) })
	stacks["swaps"] = faulty(func(r [][]byte) [][]byte { r[5], r[6] = r[6], r[5]; return r })
	stacks["shortens"] = faulty(func(r [][]byte) [][]byte { r[5] = r[5][:99]; return r })
	stacks["scribbles"] = faulty(func(r [][]byte) [][]byte { r[0][50]++; return r })
	stacks["crashes"] = faulty(func([][]byte) [][]byte { os.Exit(3); return nil })
	worker.Intercept(stacks)
	// A race in a worker then fails its run, and a worker ends without delay.
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	os.Exit(m.Run())
}

func parse(t *testing.T, text string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Parse("test", []byte("version: 1\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

const fixedCount = "warmup: 0s\nduration: 1m\nrecords: 20\nroute: forward\n"

func TestAFaultyStackIsCaught(t *testing.T) {
	for stack, want := range map[string][]float64{ // lost, repeated, reordered, damaged
		"sound": {0, 0, 0, 0}, "loses": {1, 0, 0, 0}, "repeats": {0, 1, 1, 0},
		"swaps": {0, 0, 1, 0}, "shortens": {0, 0, 0, 1}, "scribbles": {0, 0, 0, 1},
	} {
		t.Run(stack, func(t *testing.T) {
			t.Parallel()
			s := parse(t, fixedCount)
			s.Runs[0].Stack = stack
			r, intact, err := Run(t.Context(), s, Options{})
			if err != nil {
				t.Fatal(err)
			}
			var got []float64
			for _, c := range r.Checks {
				got = append(got, c.Value)
			}
			if !slices.Equal(got, want) || intact != (stack == "sound") {
				t.Errorf("found %v, intact %v; want %v", got, intact, want)
			}
		})
	}
}

func TestANodeThatCrashesFailsTheRunByName(t *testing.T) {
	s := parse(t, fixedCount)
	s.Runs[0].Stack = "crashes"
	if _, _, err := Run(t.Context(), s, Options{}); err == nil || !strings.Contains(err.Error(), "node b") {
		t.Errorf("got %v", err)
	}
}

func TestAWorkerSendsOnlyToItsOwnHosts(t *testing.T) {
	child, err := harness.Start(t.Context(), worker.Args(netip.MustParseAddr("127.0.0.2"))...)
	if err != nil {
		t.Fatal(err)
	}
	defer child.Close()
	// The other end is this test's own, so no harm is done should the worker dial.
	other := listen(t)
	w := parse(t, fixedCount+"stack: bufio").Runs[0].Workload
	if _, err := assign([]*node{{Child: child, name: "a"}}, &w, Options{}); err != nil {
		t.Fatal(err)
	}
	if err := child.Send(worker.KindPeers, map[string]string{"b": other.Addr().String()}); err != nil {
		t.Fatal(err)
	}
	if _, err := child.Receive(); err == nil || !strings.Contains(err.Error(), "on no host of this test") {
		t.Errorf("got %v", err)
	}
}

func TestARecordAtTheWrongConsumerIsCaught(t *testing.T) {
	for _, route := range []string{scenario.Key, scenario.Bucket, scenario.Forward, scenario.Broadcast} {
		w := parse(t, "producers: {a: 2}\nconsumers: {b: 2}\nroute: "+route).Runs[0].Workload
		f := &findings{Workload: &w, producers: []worker.Produced{{Records: 100}, {Subtask: 1}}}
		f.consumers = []worker.Consumed{{Tallies: make([]measure.Tally, 2)}, {Tallies: make([]measure.Tally, 2)}}
		for id := range measure.ID(100) {
			f.consumers[id/50].Tallies[0].Add(id, 100)
		}
		if v, err := f.verify(); err != nil || v == (measure.Verdict{}) {
			t.Errorf("%s passed records dealt out in halves: %v", route, err)
		}
		w.Route = scenario.Load
		if v, err := f.verify(); err != nil || v != (measure.Verdict{}) {
			t.Errorf("load, which may deal them so: %+v, %v", v, err)
		}
	}
}

func TestAdapting(t *testing.T) {
	line := func(parts ...int64) (t measure.Timeline) { // half a second each
		for _, n := range parts {
			t = append(t, slices.Repeat([]int64{n}, 50)...)
		}
		return t
	}
	capacity := line(30, 30, 30, 30)
	for _, c := range []struct {
		rate measure.Timeline
		want float64
	}{
		{line(30, 30, 30, 30), 0.2},
		{line(100, 30, 30, 30), 0.7},
		{line(30, 0, 30, 30), 1.18}, // a good start that does not last is not it
		{line(20, 20, 20, 20), math.Inf(1)},
	} {
		if got := adapts(c.rate, capacity, 0, 2*time.Second, 1+tolerance); got != c.want {
			t.Errorf("got %v s, want %v s", got, c.want)
		}
	}
}

func TestFewestMoves(t *testing.T) {
	owners := slices.Repeat([]int{0, 1, 2, 3}, 6)
	for subtasks, want := range map[int]int{6: 8, 4: 0, 3: 6, 5: 4} {
		if got := fewestMoves(owners, subtasks); got != want {
			t.Errorf("24 groups from 4 to %d: got %d, want %d", subtasks, got, want)
		}
	}
}

func TestChecksUseMediansAndFailOnWhatOneRepeatLacks(t *testing.T) {
	s := parse(t, "checks: [{value: rate, over: records, min: 2}, {value: settle, max: 1s}]")
	run := summarise(s.Runs[0], []sample{
		{Run: result.Run{Metrics: metrics{"rate": 90, "records": 4, "settle": 0.1}}},
		{Run: result.Run{Metrics: metrics{"rate": 1, "records": 4, "settle": 0.1}}},
		{Run: result.Run{Metrics: metrics{"rate": 10, "records": 4}}},
	})
	if c := judge(s.Checks[0], []result.Run{run}); c.Value != 2.5 || !c.OK() {
		t.Errorf("got %+v", c)
	}
	if c := judge(s.Checks[1], []result.Run{run}); c.OK() {
		t.Errorf("got %+v", c)
	}
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l
}
