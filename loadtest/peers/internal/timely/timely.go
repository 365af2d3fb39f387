// Package timely runs a keyed exchange on Timely Dataflow, in two processes of
// one worker each. It owns the Rust program, its build and its tuning, and leaves
// the statistics to package foreign. Only Build needs Cargo.
package timely

import (
	"bytes"
	"context"
	"embed"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/harness"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/foreign"
)

// Tool is the program that Build runs.
const Tool = "cargo"

const (
	processes = 2
	// grace is what a run may take beyond its length, to start and to drain.
	grace = time.Minute

	// The tuning is explained in the README.
	batch = 16 << 10 // bytes in a container
	epoch = 4096     // records that a worker writes in one
	ahead = 2        // epochs that it may be ahead of the slowest consumer
)

//go:embed rust/Cargo.toml rust/src
var sources embed.FS

// A job is one process's part in a run.
type job struct {
	Process int           `json:"process"`
	Port    int           `json:"port"` // process 0's, on loopback
	Size    int           `json:"size"`
	Keys    int           `json:"keys"`
	Start   int64         `json:"start"` // in nanoseconds since 1970
	Warmup  time.Duration `json:"warmup"`
	End     time.Duration `json:"end"`
	Bin     time.Duration `json:"bin"`
	Batch   int           `json:"batch"`
	Epoch   int           `json:"epoch"`
	Ahead   int           `json:"ahead"`
}

// A Program is the path of the built peer.
type Program string

// Build has Cargo fetch Timely and compile the program. The result stays in the
// user's cache folder, so only the first build takes long.
func Build(ctx context.Context) (Program, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "shuffled-peers", "timely")
	// Cargo goes by the files' times, so those that are up to date are left alone.
	if err := fs.WalkDir(sources, "rust", func(path string, entry fs.DirEntry, _ error) error {
		to := filepath.Join(dir, path)
		if entry.IsDir() {
			return os.MkdirAll(to, 0o777)
		}
		text, _ := sources.ReadFile(path) // embedded, so it is there
		if old, err := os.ReadFile(to); err == nil && bytes.Equal(old, text) {
			return nil
		}
		return os.WriteFile(to, text, 0o666)
	}); err != nil {
		return "", err
	}
	target := filepath.Join(dir, "target")
	cmd := exec.CommandContext(ctx, Tool, "build", "--release", "--quiet", "--target-dir", target)
	cmd.Dir = filepath.Join(dir, "rust")
	if out, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("timely: %s: %w\n%s", Tool, err, bytes.TrimSpace(out))
	}
	return Program(filepath.Join(target, "release", "timely-peer")), nil
}

// Run sends w's records by key, as fast as they go. It fails unless every record
// arrived once and in order.
func (p Program) Run(ctx context.Context, w *scenario.Workload) (all foreign.Delivery, err error) {
	ctx, cancel := context.WithTimeout(ctx, w.End()+grace)
	defer cancel()
	var children [processes]*harness.Child
	var ports [processes]int
	for i := range children {
		if children[i], err = harness.StartProgram(ctx, string(p)); err != nil {
			return all, err
		}
		defer children[i].Close()
		if err := children[i].Expect("listening", &ports[i]); err != nil {
			return all, err
		}
	}
	j := job{
		Port: ports[0], Size: int(w.Size), Keys: w.Keys, Start: time.Now().UnixNano(), Warmup: w.Warmup, End: w.End(),
		Bin: measure.Bin, Batch: batch, Epoch: epoch, Ahead: ahead,
	}
	for i, child := range children {
		j.Process = i
		if err := child.Send("job", j); err != nil {
			return all, err
		}
	}
	for _, child := range children {
		var d foreign.Delivery
		if err := child.Expect("delivery", &d); err != nil {
			return all, err
		}
		all.Sent, all.Received = all.Sent+d.Sent, append(all.Received, d.Received...)
	}
	return all, all.Verify()
}
