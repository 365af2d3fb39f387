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
			r, astray, err := Run(t.Context(), s, Options{})
			if err != nil {
				t.Fatal(err)
			}
			var got []float64
			for _, c := range r.Checks {
				got = append(got, c.Value)
			}
			if !slices.Equal(got, want) || astray == (stack == "sound") {
				t.Errorf("found %v, astray %v; want %v", got, astray, want)
			}
		})
	}
}

func TestANodeThatCrashesFailsItsRunByNameAndNoOther(t *testing.T) {
	s := parse(t, fixedCount+`
runs: [{name: first}, {name: follower, throttle: {to: 50%, of: first}}, {name: last}]
checks: [{value: first.records, min: 0}, {value: last.records, min: 20}]`)
	s.Runs[0].Stack = "crashes"
	r, _, err := Run(t.Context(), s, Options{})
	if err == nil || !strings.Contains(err.Error(), "run first: node b") || r.Error != err.Error() {
		t.Errorf("got %v", err)
	}
	if len(r.Runs) != 1 || r.Missed() != len(r.Checks)-1 || !r.Checks[len(r.Checks)-1].OK() {
		t.Errorf("only the last run and its check should stand: %+v", r)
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

func verdict(t *testing.T, f *findings) (v measure.Verdict) {
	t.Helper()
	if err := f.verify(&v); err != nil {
		t.Fatal(err)
	}
	return v
}

// inHalves has producer 0's hundred records dealt out to two consumers, fifty each.
func inHalves(t *testing.T, settings string) *findings {
	w := parse(t, "producers: {a: 2}\nconsumers: {b: 2}\n"+settings).Runs[0].Workload
	f := &findings{Workload: &w, producers: []worker.Produced{{Records: 100}, {Subtask: 1}}, consumers: make([]worker.Consumed, 2)}
	for id := range measure.ID(100) {
		f.consumers[id/50].Tally.Add(id, 100)
	}
	return f
}

func TestARecordAtTheWrongConsumerIsCaught(t *testing.T) {
	for _, route := range []string{scenario.Key, scenario.Bucket, scenario.Broadcast, scenario.Load} {
		if v := verdict(t, inHalves(t, "route: "+route)); (v == measure.Verdict{}) != (route == scenario.Load) {
			t.Errorf("records dealt out in halves on the %s route: %+v", route, v)
		}
	}
}

func TestARecordOnTheWrongSideOfABarrierIsCaught(t *testing.T) {
	for before, want := range map[uint64]uint64{10: 0, 9: 1, 13: 3} {
		f := inHalves(t, "checkpoint: 5s")
		f.producers[0].Barriers, f.producers[1].Barriers = []uint64{60}, []uint64{0}
		f.consumers[0].Barriers, f.consumers[1].Barriers = []worker.Barrier{{Before: 50}}, []worker.Barrier{{Before: before}}
		if v := verdict(t, f); v != (measure.Verdict{Reordered: want}) {
			t.Errorf("%d of 60 records before the barrier: %+v", 50+before, v)
		}
	}
}

func TestOnlyWhatAKilledConsumerHadMayBeRepeated(t *testing.T) {
	w := parse(t, "consumers: {b: 1, c: 1, d: 1}\nreroute: true\nfaults: [{do: kill, node: d}]").Runs[0].Workload
	spans := func(first, end measure.ID) measure.Spans { return measure.Spans{{First: first, End: end}} }
	dead := processed{journal: spans(0, 10), taken: spans(10, 14)}
	for name, c := range map[string]struct {
		b, c     measure.Spans
		verdict  measure.Verdict
		repeated float64
	}{
		"from where it confirmed":   {spans(8, 20), spans(20, 30), measure.Verdict{}, 6},
		"not what it merely took":   {spans(14, 20), spans(20, 30), measure.Verdict{Lost: 4}, 0},
		"twice among the survivors": {spans(10, 21), spans(20, 30), measure.Verdict{Repeated: 1}, 5},
	} {
		f := &findings{
			Workload: &w, producers: []worker.Produced{{Records: 30}}, reports: map[string]*worker.Report{"d": {}},
			processed: map[string]processed{"b": {journal: c.b}, "c": {journal: c.c}, "d": dead},
		}
		m := metrics{}
		if f.measureRepeats(m); verdict(t, f) != c.verdict || m["repeated"] != c.repeated {
			t.Errorf("%s: %+v, %v repeated", name, verdict(t, f), m["repeated"])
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
	s := parse(t, "checks: [{value: rate, over: records, min: 2}, {value: settle, max: 1s},"+
		"{value: rate, over: records, against: {value: records, over: rate}, max: 6}]")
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
	if c := judge(s.Checks[2], []result.Run{run}); c.Value != 6.25 || c.OK() {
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
