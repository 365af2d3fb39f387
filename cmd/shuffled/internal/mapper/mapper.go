// Package mapper runs a shell command on each input file, several at once, and
// reads what those print as one stream of records.
//
// It owns the processes, and sees to it that one that fails is never taken for the
// end of its output. Finding records is left to package format.
package mapper

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/procgroup"
)

const (
	// stopGrace is the time between asking a mapper to stop and killing it.
	stopGrace = time.Second
	// maxStderrLine is where a line of standard error is broken.
	maxStderrLine = 8 << 10
)

// A Set is the mappers of one job. Goroutines may share it.
type Set struct {
	command string
	stderr  func(file string, line []byte)
	ctx     context.Context
	cancel  context.CancelFunc
	alive   sync.WaitGroup

	mu        sync.Mutex
	running   map[*process]struct{}
	suspended bool
}

// New returns a set of mappers that run command with sh until ctx ends, and pass
// on each line of their standard error. It must be stopped.
func New(ctx context.Context, command string, stderr func(file string, line []byte)) *Set {
	s := &Set{command: command, stderr: stderr, running: map[*process]struct{}{}}
	s.ctx, s.cancel = context.WithCancel(ctx)
	return s
}

// Stop returns once no mapper is left.
func (s *Set) Stop() {
	s.mu.Lock()
	s.cancel()
	s.mu.Unlock()
	s.alive.Wait()
}

// Suspend stops the mappers, and any that are still to start, or lets them go on.
func (s *Set) Suspend(suspend bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.suspended = suspend
	for p := range s.running {
		p.group.Suspend(suspend)
	}
}

// A process is one run of the command, in a session of its own. Reading it gives
// what it prints, and io.EOF only if it has succeeded.
type process struct {
	cmd            *exec.Cmd
	group          procgroup.Group
	stdout, stderr *os.File
	exited         chan struct{}
	status         error         // set before exited is closed
	silent         chan struct{} // its standard error has ended
	finished       atomic.Bool   // it has succeeded, and all its output has been read
}

// start runs the command on a file. When ctx ends, so does the process.
func (s *Set) start(ctx context.Context, name string, file *os.File) (p *process, err error) {
	p = &process{cmd: shellCommand(s.command), exited: make(chan struct{}), silent: make(chan struct{})}
	var stdout, stderr *os.File
	p.stdout, stdout, err = os.Pipe()
	if err == nil {
		p.stderr, stderr, err = os.Pipe()
	}
	defer stdout.Close()
	defer stderr.Close()
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = file, stdout, stderr
	p.cmd.Env = append(p.cmd.Environ(), "SHUFFLED_FILE="+name)

	s.mu.Lock()
	defer s.mu.Unlock()
	err = errors.Join(err, context.Cause(s.ctx))
	if err == nil {
		p.group, err = procgroup.StartSession(p.cmd)
	}
	if err != nil {
		p.closePipes()
		return nil, fmt.Errorf("%s: cannot start its mapper: %w", name, err)
	}
	s.running[p] = struct{}{}
	if s.suspended {
		p.group.Suspend(true)
	}
	go p.passLines(func(line []byte) { s.stderr(name, line) })
	go func() {
		p.status = unlessCutShort(p.cmd.Wait(), s.command)
		if p.status != nil {
			p.group.Kill() // or its children would keep the failure from being read
		}
		close(p.exited)
	}()
	s.alive.Go(func() {
		<-ctx.Done()
		p.stop()
		p.group.Release()
		s.mu.Lock()
		defer s.mu.Unlock()
		delete(s.running, p)
	})
	return p, nil
}

func (p *process) Read(b []byte) (int, error) {
	n, err := p.stdout.Read(b)
	if !errors.Is(err, io.EOF) {
		return n, err
	}
	<-p.exited
	select {
	case <-p.silent:
	case <-time.After(stopGrace): // a child that it has left may hold that pipe for ever
	}
	if p.status != nil {
		return n, fmt.Errorf("the mapper failed: %w", p.status)
	}
	p.finished.Store(true)
	return n, io.EOF
}

func (p *process) passLines(take func([]byte)) {
	defer close(p.silent)
	for lines := bufio.NewReaderSize(p.stderr, maxStderrLine); ; {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		take(line)
	}
}

// stop ends the process's group, unless its work is done.
func (p *process) stop() {
	defer p.closePipes()
	if p.finished.Load() {
		return
	}
	p.group.Terminate()
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
	}
	p.group.Kill()
	<-p.exited
}

func (p *process) closePipes() {
	p.stdout.Close()
	p.stderr.Close()
}
