package scenario

import (
	"encoding/json"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
)

func parse(t *testing.T, text string) *Scenario {
	t.Helper()
	s, err := Parse("s.yaml", []byte("version: 1\n"+text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBuiltinsHaveTargetsAndAreShort(t *testing.T) {
	for _, name := range Builtins() {
		s, err := Open(name)
		if err != nil {
			t.Fatal(err)
		}
		limit := 36 * time.Second // the rest of 40 s is for starting processes and verifying
		length := s.Length()
		switch name {
		case "wide", "queries", "slowdown":
			limit *= 2
		case "spill": // its longest runs end as soon as their records have been read
			for _, r := range s.Turns() {
				if r.Records > 0 {
					length -= r.End()
				}
			}
		}
		if s.Name != name || s.About == "" || len(s.Checks) == 0 || length > limit {
			t.Errorf("%s: name %q, about %q, %d checks, %v long", name, s.Name, s.About, len(s.Checks), length)
		}
		s.Scale(0.05)
		for _, r := range s.Runs {
			if err := r.Check(); err != nil {
				t.Errorf("%s, run %s, shortened: %v", name, r.Name, err)
			}
		}
	}
}

func TestVersion1StillOpens(t *testing.T) {
	s, err := Open("testdata/version-1.yaml")
	if err != nil {
		t.Fatal(err)
	}
	want := Workload{
		Stack: Shuffled, Warmup: 500 * time.Millisecond, Duration: 10 * time.Second,
		Producers: Placement{"a": 2}, Consumers: Placement{"b": 4}, Active: 4, Route: Key,
		Size: 64, MaxSize: 1024, Rate: 5000, Keys: 1000, Skew: 1.1, Partitioned: true, Table: TableFlink, CommitEvery: 100,
		Faults: []Fault{{At: 5 * time.Second, Do: DoRescale, To: 2}}, Memory: 32 << 20, TLS: true, Compress: "none",
	}
	if diff := cmp.Diff(want, s.Runs[1].Workload); diff != "" {
		t.Error(diff)
	}
	if w := s.Runs[0]; w.Offered() != 1050 || w.Bandwidth != 10e6 || s.Runs[4].MaxSize != 0 {
		t.Errorf("offered %v, bandwidth %v, max-size %v", w.Offered(), w.Bandwidth, s.Runs[4].MaxSize)
	}
	for i, want := range []float64{0.12, 0.45, 100 << 20, 10e6, 0.001} {
		if c := s.Checks[i]; (c.Min == nil || c.Min.Value != want) && (c.Max == nil || c.Max.Value != want) {
			t.Errorf("check %s does not have the target %v", c.Name, want)
		}
	}
	for _, r := range s.Runs {
		var got Workload
		text, err := json.Marshal(r.Workload)
		if err == nil {
			err = json.Unmarshal(text, &got)
		}
		if diff := cmp.Diff(r.Workload, got); err != nil || diff != "" {
			t.Errorf("run %s does not reach a worker as it is: %v\n%s", r.Name, err, diff)
		}
	}
}

func TestWhatVersion1HasGainedStillOpens(t *testing.T) {
	s, err := Open("testdata/version-1-added.yaml")
	if err != nil {
		t.Fatal(err)
	}
	mixed, paced, throttled, short, buffered := s.Runs[0], s.Runs[1], s.Runs[2], s.Runs[3], s.Runs[4]
	got := []any{
		mixed.LargeSize, mixed.LargeEvery, mixed.Latency, paced.Beside,
		throttled.Throttle.Of, throttled.Throttle.To.Value, throttled.OpenFirst, throttled.Storage,
		short.Queries, short.QuerySize, short.CancelEvery, buffered.Buffer,
	}
	want := []any{Size(1 << 20), 100, 5 * time.Millisecond, "mixed", "mixed", 0.5, ConsumersFirst, Spill, 4, 100, 10, Size(64 << 10)}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}

func TestBadFilesGetTheirLineAndCause(t *testing.T) {
	for text, want := range map[string]string{
		"runs: [{name: a, program: /bin/sh}]":    `unknown key "program"`,
		"rout: key":                              `:2: unknown key "rout"; did you mean "route"`,
		"route: kye":                             `:2: route: unknown value "kye"`,
		"\nsize: 8B":                             ":3: size: must be from 16",
		"duration: 5":                            ":2: duration:",
		"duration: -1s":                          ":2: duration:",
		"rate: .nan":                             ":2: rate:",
		"bandwidth: 100Mb/s":                     "bytes, not bits",
		"consumers: {b: 0}":                      ":2: consumers.b: must be from 1",
		"producers: {}":                          ":2: producers: needs 1 to",
		"pace: [1, 2]":                           ":2: pace: give one rate",
		"load: 0.7":                              ":2: load: is a fraction of the consumers' pace",
		"records: 10":                            ":2: records: a set number",
		"stack: tcp":                             "the tcp stack needs route: forward",
		"runs: [{name: a}, {name: a}]":           "already called",
		"runs:\n- name: a\n- name: b\n  keys: 0": ":5: runs.1.keys: must be",
		"route: forward\nconsumers: {b: 2}":      ":3: consumers: the forward route needs as many subtasks here (2) as producers (1)",
		"faults:\n- {do: cut}\n- {do: cut, at: 9s}":                     ":4: faults.1.at: must lie within",
		"large-size: 1MiB":                                              ":2: large-size: needs large-every",
		"open-first: both":                                              `:2: open-first: unknown value "both"`,
		"buffer: 64KiB":                                                 "needs stack: bufio",
		"faults: [{do: hiccup, for: 20ms}]":                             `hiccup needs "every"`,
		"runs: [{name: a, repeats: 0}]":                                 "runs.0.repeats: must be from 1",
		"runs: [{name: a, beside: a}]":                                  "runs.0.beside: needs an earlier run",
		"runs: [{name: a}, {name: b, throttle: {to: 1%, of: b}}]":       "runs.1.throttle.of: must name an earlier run",
		"runs: [{name: a}, {name: b, throttle: {to: 10, of: a}}]":       "runs.1.throttle.to: must be a percentage",
		"runs: [{name: a, consumers: {c: 1}}, {name: b, beside: a}]":    "runs.1.beside: that run's node a must",
		"faults: [{do: freeze}]":                                        `freeze needs "consumer"`,
		"faults: [{do: freeze, consumer: 1}]":                           "faults.0.consumer: must be from 0 to 0",
		"faults: [{do: cut, node: b}]":                                  "means nothing to cut",
		"faults: [{do: leave, consumer: 0}]":                            "no consumer is left",
		"faults: [{do: join, consumer: 0}]":                             "has been there before",
		"duration: 20s\nfaults: [{do: cut, every: 1ms}]":                "10000 faults at most",
		"producers: {a: 3}\nkeys: 2\npartitioned: true":                 ":3: keys: producer 2 gets none",
		"show: [rate, p97]":                                             `show.1: unknown metric "p97"`,
		"checks: [{value: p99, against: {value: p50}, max: 2}]":         "two ratios",
		"checks: [{value: p99}]":                                        "either min or max",
		"checks: [{value: p99, max: 120}]":                              "must be a time",
		"checks: [{value: utilisation, min: 95}]":                       "must be a percentage",
		"runs: [{name: a}, {name: b}]\nchecks: [{value: rate, min: 1}]": ":3: checks.0.value: say which run",
	} {
		_, err := Parse("s.yaml", []byte("version: 1\n"+text))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
	for text, want := range map[string]string{"route: key": `must say "version: 1"`, "version: 2\nnovelty: 1": "use a newer one"} {
		if _, err := Parse("s.yaml", []byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestStepsFollowTheFaults(t *testing.T) {
	w := parse(t, `
consumers: {b: 2}
pace: [100, 10]
faults:
  - {at: 1s, do: rotate}
  - {at: 2s, do: freeze, consumer: 0, for: 1s}
  - {at: 4s, do: freeze, consumer: 0}`).Runs[0]
	const s = time.Second
	want := []Step{
		{Rate: 100}, {At: 2 * s, Rate: 10}, {At: 3 * s, Rate: 10, Frozen: true}, {At: 4 * s, Rate: 10},
		{At: 5 * s, Rate: 10, Frozen: true}, {At: 6*s + thawAfter, Absent: true},
	}
	if diff := cmp.Diff(want, w.Steps(0)); diff != "" {
		t.Error(diff)
	}
}

func TestHiccupsAreUnevenAndTheSameInEveryRun(t *testing.T) {
	s := parse(t, "consumers: {b: 2}\nfaults: [{do: hiccup, every: 200ms, for: 20ms}]\nruns: [{name: a}, {name: b, latency: 50ms}]")
	steps, gaps := s.Runs[0].Steps(0), map[time.Duration]bool{}
	var frozen time.Duration
	for i, step := range steps[:len(steps)-1] {
		if length := steps[i+1].At - step.At; step.Frozen {
			frozen += length
		} else {
			gaps[length] = true
		}
	}
	if frozen < 450*time.Millisecond || frozen > 500*time.Millisecond || len(gaps) < 20 {
		t.Errorf("stopped for %v of 5 s, after %d different gaps", frozen, len(gaps))
	}
	if !cmp.Equal(steps, s.Runs[1].Steps(0)) || cmp.Equal(steps, s.Runs[0].Steps(1)) {
		t.Error("the times must follow from the consumer alone")
	}
}

func TestRunsBuildOnEarlierOnes(t *testing.T) {
	s := parse(t, `
repeats: 2
runs:
  - {name: solo, repeats: 3}
  - {name: unrelated}
  - {name: paced, throttle: {to: 10%, of: solo}, duration: 1s, repeats: 1}
  - {name: busy, beside: paced}`)
	if err := s.Only([]string{"busy"}); err != nil {
		t.Fatal(err)
	}
	var turns []string
	for _, r := range s.Turns() {
		turns = append(turns, r.Name)
	}
	if got := strings.Join(turns, " "); got != "solo paced busy solo busy solo" {
		t.Errorf("the turns are %s", got)
	}
	for solo, want := range map[float64]float64{5000: 500, 0: minRate} { // a rate of zero would be no limit
		w := s.Resolve(s.run("busy"), func(string) float64 { return solo })
		if w.Rate != 0 || w.Other.Rate != want || w.Other.End() != w.End() {
			t.Errorf("rate %v, beside %v for %v", w.Rate, w.Other.Rate, w.Other.End())
		}
	}
}

func TestKeysAndSizesHaveTheirDistribution(t *testing.T) {
	w := parse(t, "keys: 4\nskew: 1\nsize: 20\nmax-size: 21\nlarge-size: 99\nlarge-every: 10").Runs[0]
	p, err := w.Population()
	if err != nil {
		t.Fatal(err)
	}
	const n = 100_000
	keys, sizes := map[int]float64{}, map[int]float64{}
	for id := range measure.ID(n) {
		keys[p.Key(id)] += 1.0 / n
		sizes[p.Size(id)] += 1.0 / n
	}
	near := cmp.Comparer(func(a, b float64) bool { return math.Abs(a-b) < 0.005 })
	if diff := cmp.Diff(map[int]float64{0: 0.48, 1: 0.24, 2: 0.16, 3: 0.12}, keys, near) +
		cmp.Diff(map[int]float64{20: 0.45, 21: 0.45, 99: 0.1}, sizes, near); diff != "" {
		t.Error(diff)
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range []string{"elastic", "chaos", "backpressure", "mirror", "wide"} {
		text, _ := Source(name)
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		s, err := Parse("s.yaml", text)
		if err != nil {
			return
		}
		for _, r := range s.Runs {
			if steps := r.Steps(0); steps[len(steps)-1].At < r.End() {
				t.Errorf("a consumer stops being paced at %v, before the end", steps[len(steps)-1].At)
			}
		}
	})
}
