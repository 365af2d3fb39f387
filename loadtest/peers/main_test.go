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
	// A race in a worker then fails its run, and a worker ends without delay.
	os.Setenv("GORACE", "halt_on_error=1 atexit_sleep_ms=0")
	m.Run()
}

// A record that goes astray fails a run, so this also proves each stack sound.
func TestEveryGoPeerCarriesEveryWorkload(t *testing.T) {
	dir := t.TempDir()
	page, plot := filepath.Join(dir, "page.html"), filepath.Join(dir, "plot.svg")
	var stdout, stderr bytes.Buffer
	if status := cli.Execute(t.Context(), newCommand(), []string{
		"throughput-100B", "latency", "straggler", "keyed-2x2", "keyed-64x64", "--peers", "grpc,yamux,smux,nats,grpc-pairs,grpc-nodes",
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
	const all, keyed = " shuffled grpc yamux smux nats", " shuffled grpc-pairs grpc-nodes"
	want := "throughput-100B:" + all + " latency:" + all + " straggler:" + all + " keyed-2x2:" + keyed + " keyed-64x64:" + keyed
	if strings.Join(got, " ") != want {
		t.Errorf("ran %v, want %s", got, want)
	}
	for path, want := range map[string]string{page: "rate over grpc", plot: "yamux"} {
		if text, err := os.ReadFile(path); err != nil || !bytes.Contains(text, []byte(want)) {
			t.Errorf("%s lacks %q: %v", path, want, err)
		}
	}

	saved := filepath.Join(dir, "saved.json")
	if err := os.WriteFile(saved, stdout.Bytes(), 0o666); err != nil {
		t.Fatal(err)
	}
	var again bytes.Buffer
	status := cli.Execute(t.Context(), newCommand(), []string{"plot", saved}, &again, &stderr)
	if drawn, _ := os.ReadFile(plot); status != 0 || !bytes.Equal(again.Bytes(), drawn) || !bytes.Contains(drawn, []byte("64 x 64")) {
		t.Errorf("exit status %d; the image of the saved figures must be that of the run, and show width", status)
	}
}

func TestMistakesAreFoundBeforeAnythingRuns(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("JAVA_HOME", "")
	for args, want := range map[string]string{
		"stragler":                 `"straggler"`,
		"--peers grcp":             `unknown peer "grcp"`,
		"--scale 0":                "--scale",
		"--repeats -1":             "--repeats",
		"latency --svg x.svg":      "needs a throughput or keyed workload",
		"latency":                  "peer flink needs mvn",
		"keyed-2x2 --peers timely": "peer timely needs cargo; install a current Rust",
		"plot go.mod":              "go.mod is not what --json prints",
		"shell":                    "peer parallel needs parallel",
		"buffers --report no/such/folder/it.html": "no/such/folder",
	} {
		var stdout, stderr bytes.Buffer
		status := cli.Execute(t.Context(), newCommand(), strings.Fields(args), &stdout, &stderr)
		if status != cli.ExitUsage || !strings.Contains(stderr.String(), want) || stdout.Len() > 0 {
			t.Errorf("%s: exit status %d, %q; want %q", args, status, &stderr, want)
		}
	}
}
