package python

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
)

// A job and a report are as in py/work.py.
type (
	job struct {
		Produce  bool    `json:"produce"`
		Address  string  `json:"address"`
		Size     int     `json:"size"`
		Warmup   float64 `json:"warmup"`
		Seconds  float64 `json:"seconds"`
		Interval float64 `json:"interval"`
		Work     float64 `json:"work"`
		Batch    int     `json:"batch"`
		Backlog  int     `json:"backlog"`
		Ahead    bool    `json:"ahead"`
	}
	report struct {
		Count, Sum       int64
		Measured, Worked float64
		Latencies        []float64
	}
)

// A program is a running producer or consumer.
type program struct {
	cmd    *exec.Cmd
	stdin  io.WriteCloser
	stdout *bufio.Reader
	stderr bytes.Buffer
}

// startProgram returns once the program is connected.
func (b *Bench) startProgram(ctx context.Context, script string, j job) (*program, error) {
	argument, err := json.Marshal(j)
	if err != nil {
		return nil, err
	}
	script = filepath.Join(b.root, "loadtest/peers/internal/python/py", script)
	p := &program{cmd: exec.CommandContext(ctx, b.program("python"), "-B", script, string(argument))}
	p.cmd.Env, p.cmd.Stderr = append(os.Environ(), "PYTHONPATH="+filepath.Join(b.root, "clients/python/src")), &p.stderr
	if p.stdin, err = p.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := p.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	p.stdout = bufio.NewReader(stdout)
	if _, err := p.stdout.ReadString('\n'); err != nil {
		return nil, p.failure(err)
	}
	return p, nil
}

// begin starts the program's clock. If it has died, end says so.
func (p *program) begin() { fmt.Fprintln(p.stdin) }

// end waits for a producer, and stops a consumer.
func (p *program) end() (r report, err error) {
	p.stdin.Close()
	if err := json.NewDecoder(p.stdout).Decode(&r); err != nil {
		return r, p.failure(err)
	}
	return r, nil
}

func (p *program) failure(err error) error {
	p.kill()
	return fmt.Errorf("a Python program has failed: %w: %s", err, &p.stderr)
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill() // it may have ended
	_ = p.cmd.Wait()
}
