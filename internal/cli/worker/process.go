package worker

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
)

const (
	// pipeSize is what a pipe holds by default, and so a good size for a write.
	pipeSize = 64 << 10
	// maxWidePipes keeps a job well within what Linux allows one user's pipes.
	maxWidePipes = 16
	// stopGrace is the time between asking a process to stop and killing it.
	stopGrace = time.Second
	// lingerGrace is how long the children of a process that has exited may keep
	// its output open without writing to it.
	lingerGrace = 2 * time.Second
	// maxStderrLine is where a line of standard error is broken.
	maxStderrLine = 8 << 10
)

// A process is one run of the command, in a process group of its own.
//
// The parent keeps the reading end of the input pipe as well, since that is the
// only way to learn what a process has left unread.
type process struct {
	cmd            *exec.Cmd
	stdin, leftIn  *os.File
	stdout, stderr *os.File

	// These belong to the goroutine that feeds it.
	written int
	meter   Meter

	closed   atomic.Bool // its input is
	lingered atomic.Bool

	exited chan struct{}
	status error // set before exited is closed
	done   chan struct{}
	fault  error // why its output was refused; set before done is closed
}

// start starts a process, and has consume read its output to the end. If that
// fails, or ctx ends, the process is stopped. The caller must call finish.
func (w *Worker) start(ctx context.Context, consume func(*process, io.Reader) error) (*process, error) {
	p := &process{meter: w.meter, exited: make(chan struct{}), done: make(chan struct{})}
	if err := p.spawn(&w.cfg); err != nil {
		p.closePipes()
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	p.meter.Pipe(p.unread)
	ctx, refuse := context.WithCancel(ctx)
	stopped := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(stopped)
		p.stop()
	})
	var readers sync.WaitGroup
	readers.Go(func() {
		if p.fault = consume(p, lingering{p, p.stdout}); p.fault != nil {
			refuse()
		}
	})
	readers.Go(func() { passLines(lingering{p, p.stderr}, w.sink.Stderr) })
	go func() {
		defer refuse()
		p.reap()
		readers.Wait()
		if !disarm() {
			<-stopped
		} else if p.lingered.Load() {
			killGroup(p.cmd.Process)
			w.sink.Warn("it exited, and the processes that it left holding its output were killed")
		}
		close(p.done)
	}()
	return p, nil
}

func (p *process) spawn(cfg *Config) (err error) {
	var stdout, stderr *os.File
	if p.leftIn, p.stdin, err = os.Pipe(); err != nil {
		return err
	}
	if !cfg.Unbound && cfg.Subtasks <= maxWidePipes {
		widen(p.leftIn) // its records can go nowhere else, so it cannot hoard them
	}
	if p.stdout, stdout, err = os.Pipe(); err != nil {
		return err
	}
	defer stdout.Close()
	if p.stderr, stderr, err = os.Pipe(); err != nil {
		return err
	}
	defer stderr.Close()
	p.cmd = exec.Command(cfg.Exec[0], cfg.Exec[1:]...)
	p.cmd.Dir = cfg.WorkDir
	p.cmd.Env = append(p.cmd.Environ(), fmt.Sprint("SHUFFLED_SUBTASK=", cfg.Subtask), fmt.Sprint("SHUFFLED_SUBTASKS=", cfg.Subtasks))
	p.cmd.Stdin, p.cmd.Stdout, p.cmd.Stderr = p.leftIn, stdout, stderr
	return startInGroup(p.cmd)
}

// reap waits for the process, and then ends every wait on its pipes. A deadline
// cannot be set on a pipe that is closed, where nothing waits.
func (p *process) reap() {
	if p.status = p.cmd.Wait(); p.status != nil {
		killGroup(p.cmd.Process)
	}
	now := time.Now()
	_ = p.stdin.SetWriteDeadline(now)
	close(p.exited)
	_ = p.stdout.SetReadDeadline(now.Add(lingerGrace))
	_ = p.stderr.SetReadDeadline(now.Add(lingerGrace))
}

func (p *process) stop() {
	interruptGroup(p.cmd.Process)
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
	}
	killGroup(p.cmd.Process)
	p.stdout.Close()
	p.stderr.Close()
}

// write reports false if the process exited before the pipe took all of b.
func (p *process) write(b []byte) bool {
	if len(b) == 0 {
		return true
	}
	p.meter.Wait()
	defer p.meter.Resume()
	pipe, err := p.stdin.SyscallConn()
	if err != nil {
		return false
	}
	// This is File.Write, but it tells a slow process from one that has stopped.
	waitErr := pipe.Write(func(fd uintptr) (done bool) {
		var n int
		if n, err = writeSome(fd, b); n > 0 {
			b, p.written = b[n:], p.written+n
			p.meter.Wrote(n)
			if len(b) > 0 {
				p.meter.Resume()
				p.meter.Wait()
			}
		}
		return len(b) == 0 || err != nil
	})
	return waitErr == nil && err == nil
}

// unread returns the bytes that lie in the input pipe.
func (p *process) unread() int { return pipeBytes(p.leftIn) }

// finish ends the input, and waits until the process and its output have ended.
// It returns the bytes that were left in the pipe.
func (p *process) finish() (unread int) {
	p.closed.Store(true)
	p.stdin.Close()
	p.meter.Wait()
	defer p.meter.Resume()
	<-p.done
	defer p.closePipes()
	return p.unread()
}

func (p *process) closePipes() {
	for _, f := range []*os.File{p.stdin, p.leftIn, p.stdout, p.stderr} {
		f.Close()
	}
}

// gone reports whether the process has exited.
func (p *process) gone() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// succeeded waits for the process to exit, and reports whether it did so with 0.
func (p *process) succeeded() bool {
	<-p.exited
	return p.status == nil
}

// lingering reads a process's pipe, which ends soon after the process does even
// if its children hold it open.
type lingering struct {
	p    *process
	pipe *os.File
}

func (l lingering) Read(b []byte) (int, error) {
	if l.p.gone() {
		_ = l.pipe.SetReadDeadline(time.Now().Add(lingerGrace)) // Read reports a closed pipe
	}
	n, err := l.pipe.Read(b)
	if errors.Is(err, os.ErrDeadlineExceeded) {
		l.p.lingered.Store(true)
		err = io.EOF
	}
	return n, err
}

func passLines(src io.Reader, take func([]byte)) {
	lines := bufio.NewReaderSize(src, maxStderrLine)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		take(line)
	}
}
