package harness

import (
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"time"
)

// exitGrace is how long a child has to end once it has been told to.
const exitGrace = 2 * time.Second

// A Child is the parent's end of a process.
type Child struct {
	*Conn
	close func()
}

// Close ends the process and waits for it.
func (c *Child) Close() { c.close() }

// Start runs this program again with the given arguments, which must lead it to
// call Serve. The child ends with ctx, and Receive then fails.
func Start(ctx context.Context, args ...string) (*Child, error) {
	return StartProgram(ctx, "", args...)
}

// StartProgram is Start for another program, which must end when its standard
// input does. An empty name is this one.
func StartProgram(ctx context.Context, program string, args ...string) (*Child, error) {
	p, err := spawn(ctx, program, args)
	if err != nil {
		return nil, err
	}
	return &Child{NewConn(p.stdout, p.stdin), p.stop}, nil
}

type process struct {
	stdin  io.WriteCloser
	stdout io.Reader
	stop   func()
}

func spawn(ctx context.Context, program string, args []string) (_ *process, err error) {
	if program == "" {
		if program, err = os.Executable(); err != nil {
			return nil, err
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, program, args...)
	p := &process{stop: func() {
		cancel()
		_ = cmd.Wait() // a failure has come as a message, or as ErrGone
	}}
	cmd.Stderr = os.Stderr
	cmd.Cancel = func() error { return p.stdin.Close() }
	cmd.WaitDelay = exitGrace
	if p.stdin, err = cmd.StdinPipe(); err == nil {
		p.stdout, err = cmd.StdoutPipe()
	}
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		cancel()
		return nil, fmt.Errorf("starting a process: %w", err)
	}
	return p, nil
}

// Serve is a child's main function. It calls work with the connection to the
// parent, sends it the error if there is one, and returns when the parent has
// closed the connection or limit has passed, even if work is stuck. The caller
// must then exit.
func Serve(limit time.Duration, work func(context.Context, *Conn) error) {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()

	// The parent's end must be noticed while work is not receiving, so messages
	// pass through a second pipe, which has room for those of any run.
	r, w, err := os.Pipe()
	conn := NewConn(r, os.Stdout)
	if err != nil {
		_ = conn.Send(kindError, err.Error()) // nobody else to tell
		return
	}
	go func() {
		_, _ = io.Copy(w, os.Stdin) // any end will do
		cancel()
	}()
	go func() {
		if err := work(ctx, conn); err != nil {
			_ = conn.Send(kindError, err.Error()) // nobody else to tell
		}
	}()
	<-ctx.Done()
}
