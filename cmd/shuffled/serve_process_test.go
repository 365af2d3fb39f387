//go:build unix

package main

import (
	"syscall"
	"testing"
)

func TestGnetsVariablesReachOnlyTheWorkers(t *testing.T) {
	t.Parallel()
	s := newSite(t, `exchanges: {e: {exec: [sh, -c, "echo $GNET_LOGGING_LEVEL $GNET_LOGGING_FILE"], workers: {b: 1}}}`)
	b := prepare(t, s.dir, "serve", "nodes.yaml", "--node", "b")
	b.cmd.Env = append(b.cmd.Env, "GNET_LOGGING_LEVEL=debug", "GNET_LOGGING_FILE=/")
	b.start().await(b.stderr, `"ready"`, 1)
	sameText(t, s.send("e").feed("").exits(0).stdout.String(), "debug /\n")
}

func TestACrashIsNoConfigError(t *testing.T) {
	t.Parallel()
	b := newSite(t, "").serve("b")
	b.signal(syscall.SIGABRT) // which the runtime treats as it does a panic
	if status := b.exits(-1, "goroutine").cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signal() != syscall.SIGABRT {
		t.Errorf("it ended with %v", b.cmd.ProcessState)
	}
}
