package main

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/loadtest/internal/cli"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/internal/veth"
	"github.com/shuffled/shuffled/loadtest/internal/worker"
)

func TestMain(m *testing.M) {
	worker.Intercept(worker.Stacks())
	// A race in a worker then fails its run, and a worker ends without delay.
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	os.Exit(m.Run())
}

// loadtest runs a command line that must end with the given status.
func loadtest(t *testing.T, status int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	if got := cli.Execute(t.Context(), newCommand(), args, &out, &errs); got != status {
		t.Fatalf("loadtest %v: status %d, want %d\n%s%s", args, got, status, &out, &errs)
	}
	return out.String(), errs.String()
}

func file(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "mine.yaml")
	if err := os.WriteFile(path, []byte("version: 1\n"+text), 0o666); err != nil {
		t.Fatal(err)
	}
	return path
}

const thousand = "warmup: 0s\nduration: 1m\nrecords: 1000\n"

// Status 0 without --check means that every record of every run arrived as its
// route promises. Targets are about time, and have no place here.
func TestBuiltinsLoseNothing(t *testing.T) {
	for _, name := range scenario.Builtins() {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			args := []string{name, "--scale", "0.02", "--repeats", "1", "--json"}
			// The widest runs take long under the race detector.
			if only := map[string]string{"wide": "64x64", "chaos": "run", "spill": "saturated,file,keep"}[name]; only != "" {
				args = append(args, "--only", only)
			}
			out, _ := loadtest(t, 0, args...)
			var got struct {
				Scenario string
				Checks   []struct{ OK bool }
			}
			if err := json.Unmarshal([]byte(out), &got); err != nil || got.Scenario != name || len(got.Checks) < 4 {
				t.Fatalf("%v in %s", err, out)
			}
		})
	}
}

func TestEveryRouteDeliversItsRecords(t *testing.T) {
	loadtest(t, 0, "--check", file(t, thousand+`
producers: {a: 1, b: 1}
consumers: {b: 2, c: 2}
size: 16B
max-size: 40KiB
skew: 1
runs:
  - {name: rescale, route: rescale, compress: s2}
  - {name: load-rescale, route: load-rescale, compress: zstd}
  - {name: broadcast, route: broadcast, tls: true}
  - {name: key, route: key, rtt: 2ms}
checks:
  - {value: rescale.records, min: 1000}
  - {value: load-rescale.records, min: 1000}
  - {value: broadcast.records, min: 4000}
  - {value: key.records, min: 1000}`))
}

func TestOpeningNeighboursAndEveryDisturbanceAtSomeWidth(t *testing.T) {
	t.Parallel()
	loadtest(t, 0, "--check", file(t, `
warmup: 0s
duration: 300ms
route: key
producers: {a: 9, b: 3}
consumers: {b: 12}
large-size: 100KiB
large-every: 500
runs:
  - {name: producers, open-first: producers, duration: 20ms}
  - {name: consumers, open-first: consumers, duration: 20ms, throttle: {to: 10%, of: producers}}
  - {name: small, producers: {a: 1}, consumers: {b: 2}, rate: 1000, duration: 20ms, latency: 50ms}
  - name: barriers
    beside: small
    checkpoint: 50ms
    faults:
      - &cuts {at: 0s, every: 100ms, do: cut}
      - &pauses {at: 0s, every: 30ms, do: pause, for: 10ms}
      - &hiccups {at: 0s, every: 100ms, do: hiccup, for: 10ms}
  - {name: rescale, keys: 1000, active: 8, faults: [*cuts, *pauses, *hiccups, {at: 100ms, do: rescale, to: 12}]}
checks: # a figure that is missing fails
  - {value: producers.open, min: 1ms}
  - {value: consumers.open, min: 1ms}
  - {value: barriers.checkpoints, min: 6}
  - {value: barriers.beside-delivered, min: 0%}`))
}

func TestConsumersComeBackBeforeTheyHaveDrained(t *testing.T) {
	loadtest(t, 0, file(t, `
warmup: 0s
duration: 200ms
producers: {a: 2}
consumers: {b: 4}
route: key
pace: [1000]
faults: [{at: 100ms, do: rescale, to: 2}, {at: 100ms, do: rescale, to: 4}]`))
}

func TestOnlyCheckFailsOnAMissedTarget(t *testing.T) {
	path := file(t, thousand+"checks: [{name: too many, value: records, min: 1001}]")
	if out, _ := loadtest(t, 0, path); !strings.Contains(out, "MISSED  too many") {
		t.Errorf("the table hides the miss:\n%s", out)
	}
	out, _ := loadtest(t, cli.ExitFailed, path, path, "--check", "--json")
	if want := `{"name":"too many","value":1000,"target":1001,"ok":false`; strings.Count(out, want) != 2 || strings.Count(out, "\n") != 2 {
		t.Errorf("want two lines with %s in\n%s", want, out)
	}
}

func TestAScenarioThatCannotRunFailsItsChecksAndNoOthers(t *testing.T) {
	cramped := file(t, thousand+"memory: 256KiB\nconsumers: {b: 100}")
	out, errs := loadtest(t, cli.ExitFailed, cramped, file(t, thousand), "--json")
	first, second, _ := strings.Cut(out, "\n")
	if strings.Contains(first, `"ok":true`) || !strings.Contains(second, `"ok":true`) || !strings.Contains(errs, "memory") {
		t.Errorf("got\n%s%s", out, errs)
	}
}

func TestBadUsageIsRefusedBeforeAnythingRuns(t *testing.T) {
	for want, args := range map[string][]string{
		"name a scenario":          {},
		`did you mean "straggler"`: {"latency", "stragler"},
		"mine.yaml:2":              {"latency", file(t, "route: 7")},
		"missing.yaml":             {"missing.yaml"},
		"--scale must":             {"latency", "--scale", "0"},
		"--repeats must":           {"latency", "--repeats", "0"},
		`has no run "x"`:           {"latency", "--only", "x"},
		"--remote needs":           {"latency", "--remote", "b"},
		"--qdisc needs":            {"latency", "--qdisc", "netem"},
		"--against: ":              {"latency", "--against", filepath.Join(t.TempDir(), "none")},
		"r.html":                   {"latency", "--report", filepath.Join(t.TempDir(), "no", "r.html")},
	} {
		if out, errs := loadtest(t, cli.ExitUsage, append([]string{"-q"}, args...)...); out != "" || !strings.Contains(errs, want) {
			t.Errorf("%v: want %q, got\n%s%s", args, want, out, errs)
		}
	}
}

func TestShowPrintsAFileThatOpens(t *testing.T) {
	listing, _ := loadtest(t, 0, "list")
	name, _, _ := strings.Cut(listing, " ")
	text, _ := loadtest(t, 0, "show", name)
	if _, err := scenario.Parse(name, []byte(text)); err != nil {
		t.Error(err)
	}
}

// runsOf returns the names of the runs in what --json printed.
func runsOf(t *testing.T, out string) (names string) {
	t.Helper()
	var got struct{ Runs []struct{ Name string } }
	if err := json.Unmarshal([]byte(out), &got); err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint(got.Runs)
}

func TestTwoNamespacesBesideRawTCP(t *testing.T) {
	link, err := veth.New(t.Context(), "")
	if err != nil {
		t.Skip(err) // package veth's tests tell a fault from a lack of rights
	}
	link.Close()
	out, _ := loadtest(t, 0, "--veth", "--json", "--scale", "0.05", file(t, thousand+"producers: {a: 1, b: 1}\nconsumers: {b: 1, c: 1}"))
	if got := runsOf(t, out); got != "[{run} {raw-tcp}]" {
		t.Errorf("ran %s", got)
	}
	if _, errs := loadtest(t, cli.ExitUsage, "wan", "--veth"); !strings.Contains(errs, "--qdisc") {
		t.Errorf("got %s", errs)
	}
}

func TestAnotherBuildRunsItsOwnNodes(t *testing.T) {
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	path := file(t, thousand)
	if out, _ := loadtest(t, 0, path, "--json", "--against", self); runsOf(t, out) != "[{run} {run-other}]" || !strings.Contains(out, "over the other build") {
		t.Errorf("got %s", out)
	}
	if out, _ := loadtest(t, cli.ExitFailed, path, "--json", "--against", "false"); runsOf(t, out) != "[{run}]" {
		t.Errorf("a program that is no loadtest gave %s", out)
	}
}

func TestTwoHostsWithProfilesAndAReport(t *testing.T) {
	ctx, stop := context.WithCancel(t.Context())
	r, w := io.Pipe()
	ended := make(chan int)
	go func() {
		status := cli.Execute(ctx, newCommand(), []string{"agent", "--listen", "127.0.0.1:0"}, w, os.Stderr)
		w.Close()
		ended <- status
	}()
	defer func() {
		stop()
		if status := <-ended; status != 0 {
			t.Errorf("the agent ended with status %d", status)
		}
	}()
	line, err := bufio.NewReader(r).ReadString('\n')
	if err != nil {
		t.Fatal(err)
	}
	agent, dir := strings.TrimSpace(strings.TrimPrefix(line, "listening on")), t.TempDir()

	path := file(t, thousand+"consumers: {b: 2}\nchecks: [{name: <all>, value: records, min: 1000}]")
	loadtest(t, 0, path, "--check", "--agent", agent, "--cpuprofile", dir, "--memprofile", dir, "--report", filepath.Join(dir, "r.html"))
	const gzip = "\x1f\x8b"
	for name, want := range map[string]string{"mine.run.a.cpu.pprof": gzip, "mine.run.b.mem.pprof": gzip, "r.html": "&lt;all&gt;"} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Contains(data, []byte(want)) {
			t.Errorf("%s lacks %q: %v", name, want, err)
		}
	}
}
