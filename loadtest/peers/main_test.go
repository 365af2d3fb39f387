package main

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/shuffled/shuffled/loadtest/internal/cli"
)

func TestMain(m *testing.M) {
	intercept()
	m.Run()
}

// A record that goes astray fails a run, so this also proves each stack sound.
func TestEveryGoPeerCarriesEveryWorkload(t *testing.T) {
	dir := t.TempDir()
	page, plot := filepath.Join(dir, "page.html"), filepath.Join(dir, "plot.svg")
	var stdout, stderr bytes.Buffer
	if status := cli.Execute(t.Context(), newCommand(), []string{
		"throughput-100B", "latency", "straggler", "--peers", "grpc,yamux,smux,nats",
		"--scale", "0.05", "--repeats", "1", "--json", "--report", page, "--svg", plot,
	}, &stdout, &stderr); status != 0 {
		t.Fatalf("exit status %d: %s", status, &stderr)
	}
	var got []string
	for line := range strings.Lines(stdout.String()) {
		var r struct {
			Scenario string
			Runs     []struct{ Name string }
		}
		if err := json.Unmarshal([]byte(line), &r); err != nil {
			t.Fatal(err)
		}
		got = append(got, r.Scenario+":")
		for _, run := range r.Runs {
			got = append(got, run.Name)
		}
	}
	const all = " shuffled grpc yamux smux nats"
	if want := "throughput-100B:" + all + " latency:" + all + " straggler:" + all; strings.Join(got, " ") != want {
		t.Errorf("ran %v, want %s", got, want)
	}
	for path, want := range map[string]string{page: "rate over grpc", plot: "yamux"} {
		if text, err := os.ReadFile(path); err != nil || !bytes.Contains(text, []byte(want)) {
			t.Errorf("%s lacks %q: %v", path, want, err)
		}
	}
}

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("JAVA_HOME", "")
	for args, want := range map[string]string{
		"stragler":            `"straggler"`,
		"--peers grcp":        `unknown peer "grcp"`,
		"--scale 0":           "--scale",
		"--repeats -1":        "--repeats",
		"latency --svg x.svg": "needs a throughput workload",
		"latency":             "peer flink needs mvn",
		"shell":               "peer parallel needs parallel",
		"buffers --report no/such/folder/it.html": "no/such/folder",
	} {
		var stdout, stderr bytes.Buffer
		status := cli.Execute(t.Context(), newCommand(), strings.Fields(args), &stdout, &stderr)
		if status != cli.ExitUsage || !strings.Contains(stderr.String(), want) || stdout.Len() > 0 {
			t.Errorf("%s: exit status %d, %q; want %q", args, status, &stderr, want)
		}
	}
}
