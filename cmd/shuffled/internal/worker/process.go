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

	"github.com/shuffled/shuffled/cmd/shuffled/internal/admin"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/procgroup"
)

const (
	// pipeSize is what a pipe holds by default, and so a good size for a write.
	pipeSize = 64 << 10
	// maxWidePipes keeps a job well within what Linux allows one user's pipes.
	maxWidePipes = 16
	// stopGrace is the time between asking a process to stop and killing it.
	stopGrace = time.Second
	// maxStderrLine is where a line of standard error is broken.
	maxStderrLine = 8 << 10
)

var errTerminal = errors.New("it asked the terminal for input, such as a password, and workers cannot have the terminal: " +
	"use a key, an agent or a file, or authorise it before the job")

// A process is one run of the command, in a process group of its own.
//
// The parent keeps the reading end of the input pipe as well, since that is the
// only way to learn what a process has left unread.
type process struct {
	group          procgroup.Group
	stdin, leftIn  *os.File
	stdout, stderr *os.File

	// These belong to the goroutine that feeds it.
	written int
	meter   *admin.Worker

	unwritten   atomic.Int64 // bytes of a write that waits for room
	lingered    atomic.Bool
	wantsTTY    atomic.Bool
	stderrSince atomic.Pointer[time.Time] // while the sink has a line of it

	exited chan struct{}
	status error // set before exited is closed
	done   chan struct{}
	fault  error // why it cannot be tried again; set before done is closed
}

// start starts a process, and has consume read its output to the end. If that
// fails, or ctx ends, the process is stopped. The caller must call finish.
func (w *Worker) start(ctx context.Context, consume func(*process, io.Reader) error) (*process, error) {
	if ctx.Err() != nil {
		return nil, context.Cause(ctx)
	}
	p := &process{meter: w.meter, exited: make(chan struct{}), done: make(chan struct{})}
	if err := w.adopt(p); err != nil {
		p.closePipes()
		return nil, fmt.Errorf("cannot start: %w", err)
	}
	p.meter.Pipe(func() int { return int(p.unwritten.Load()) + p.unread() })
	ctx, refuse := context.WithCancel(ctx)
	stopped := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(stopped)
		p.stop()
	})
	var (
		readers  sync.WaitGroup
		consumed atomic.Bool
	)
	readers.Go(func() {
		defer consumed.Store(true)
		p.fault = consume(p, lingering{w, p, p.stdout, nil})
		if p.fault != nil {
			refuse()
		}
	})
	readers.Go(func() {
		p.passLines(lingering{w, p, p.stderr, func() bool { return !consumed.Load() }}, w.sink.Stderr)
	})
	go p.guardTerminal()
	go func() {
		defer refuse()
		p.reap(w.cfg.OKExit)
		readers.Wait()
		if !disarm() {
			<-stopped
		}
		switch {
		case p.wantsTTY.Load():
			p.fault = errTerminal
		case p.lingered.Load() && p.status != nil:
			p.fault = nil // it has crashed, and what holds its pipes could not be found
		case p.lingered.Load():
			p.group.Kill()
			p.fault = errLingered
		}
		p.group.Release()
		w.disown()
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
	cmd := exec.Command(cfg.Exec[0], cfg.Exec[1:]...)
	cmd.Dir = cfg.WorkDir
	cmd.Env = append(cmd.Environ(), fmt.Sprint("SHUFFLED_SUBTASK=", cfg.Subtask), fmt.Sprint("SHUFFLED_SUBTASKS=", cfg.Subtasks),
		"SHUFFLED_JOB="+cfg.Job, "SHUFFLED_NODE="+cfg.Node)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = p.leftIn, stdout, stderr
	if p.group, err = procgroup.Start(cmd, cfg.Family); err != nil {
		return err
	}
	// Cmd.Wait would hold a thread, and not tell of a process that the terminal has stopped.
	return cmd.Process.Release()
}

// reap waits for the process, and then ends every wait on its pipes. A deadline
// cannot be set on a pipe that is closed, where nothing waits.
func (p *process) reap(okExit []int) {
	p.status = awaitExit(p.group.PID(), okExit, p.refuseTerminal)
	if p.status != nil {
		p.group.Kill()
	}
	now := time.Now()
	_ = p.stdin.SetWriteDeadline(now)
	close(p.exited)
	_ = p.stdout.SetReadDeadline(now.Add(lingerLimit))
	_ = p.stderr.SetReadDeadline(now.Add(lingerLimit))
}

// refuseTerminal ends a process that has been stopped for using the terminal from
// the background, where nothing would ever let it go on.
func (p *process) refuseTerminal() {
	p.wantsTTY.Store(true)
	p.group.Kill()
}

func (p *process) stop() {
	p.group.Terminate()
	select {
	case <-p.exited:
	case <-time.After(stopGrace):
	}
	p.group.Kill()
	p.stdout.Close()
	p.stderr.Close()
}

// write returns how much of b the pipe took before the process exited or the limit,
// if that is not 0, had passed.
func (p *process) write(b []byte, limit time.Duration) (written int) {
	if limit > 0 {
		_ = p.stdin.SetWriteDeadline(time.Now().Add(limit)) // the write reports a closed pipe
	}
	pipe, err := p.stdin.SyscallConn()
	if err != nil || len(b) == 0 || p.gone() {
		return 0
	}
	p.unwritten.Store(int64(len(b)))
	defer p.unwritten.Store(0)
	p.meter.Wrote(len(b))
	p.meter.Wait()
	defer p.meter.Resume()
	// This is File.Write, but it tells a slow process from one that has stopped.
	_ = pipe.Write(func(fd uintptr) (done bool) {
		n, err := writeSome(fd, b[written:])
		p.unwritten.Add(-int64(max(n, 0)))
		written += n
		if n > 0 && written < len(b) {
			p.meter.Resume()
			p.meter.Wait()
		}
		return written == len(b) || err != nil
	})
	p.written += written
	return written
}

// unread returns the bytes that lie in the input pipe.
func (p *process) unread() int { return pipeBytes(p.leftIn) }

// finish ends the input, and waits until the process and its output have ended.
// It returns the bytes that were left in the pipe.
func (p *process) finish() (unread int) {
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

// succeeded waits for the process to exit, and reports whether it did so well.
func (p *process) succeeded() bool {
	<-p.exited
	return p.status == nil
}

func (p *process) passLines(src io.Reader, take func([]byte)) {
	lines := bufio.NewReaderSize(src, maxStderrLine)
	for {
		line, _, err := lines.ReadLine()
		if err != nil {
			return
		}
		p.stderrSince.Store(new(time.Now()))
		take(line)
		p.stderrSince.Store(nil)
	}
}
