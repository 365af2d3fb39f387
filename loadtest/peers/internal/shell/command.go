package shell

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	commandLimit = 5 * time.Minute
	exitGrace    = 5 * time.Second
	watchEvery   = 5 * time.Millisecond
)

// command spreads an input over four `wc -l`.
type command struct {
	name     string
	baseline bool
	args     []string
	input    input
	piped    bool // it reads the input on standard input
	headers  int  // how many workers get the header
}

// sample is one execution.
type sample struct {
	elapsed time.Duration
	rss     int64 // the peak of the command's own process
	counts  []int // each worker's lines, in no particular order
}

// run fails unless the workers counted every line once.
func (c command) run(ctx context.Context) (sample, error) {
	ctx, cancel := context.WithTimeout(ctx, commandLimit)
	defer cancel()
	var stdout, stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Stdout, cmd.Stderr, cmd.WaitDelay = &stdout, &stderr, exitGrace
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // so that it ends its workers
	cmd.Env = append(os.Environ(), "LC_ALL=C", "PARALLEL_HOME="+filepath.Dir(c.input.path))
	if c.piped {
		f, err := os.Open(c.input.path)
		if err != nil {
			return sample{}, err
		}
		defer f.Close()
		cmd.Stdin = f
	}

	start := time.Now()
	if err := cmd.Start(); err != nil {
		return sample{}, err
	}
	peak := watchRSS(cmd.Process.Pid)
	err := cmd.Wait()
	s := sample{elapsed: time.Since(start), rss: peak()}
	if err != nil {
		return s, fmt.Errorf("%w: %s", err, bytes.TrimSpace(stderr.Bytes()))
	}
	s.counts, err = parseCounts(stdout.String(), c.input.rows+c.headers)
	return s, err
}

func parseCounts(output string, want int) ([]int, error) {
	var counts []int
	total := 0
	for field := range strings.FieldsSeq(output) {
		n, err := strconv.Atoi(field)
		if err != nil {
			return nil, fmt.Errorf("a worker printed %q, not a count", field)
		}
		counts, total = append(counts, n), total+n
	}
	if len(counts) != workers || total != want {
		return nil, fmt.Errorf("workers counted %v, want %d counts that add up to %d", counts, workers, want)
	}
	return counts, nil
}

// watchRSS follows a process's peak memory until the function it returns is
// called. That gives zero without /proc. The figure in the exit status will not
// do, since it starts at the parent's.
func watchRSS(pid int) func() int64 {
	stop, peak := make(chan struct{}), make(chan int64)
	go func() {
		var kib int64
		for tick := time.Tick(watchEvery); ; {
			status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
			_, line, _ := bytes.Cut(status, []byte("VmHWM:"))
			_, _ = fmt.Sscan(string(line), &kib) // once it has gone, the last reading stands
			select {
			case <-tick:
			case <-stop:
				peak <- kib << 10
				return
			}
		}
	}()
	return func() int64 {
		close(stop)
		return <-peak
	}
}
