package main

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
)

func TestCtrlZStopsTheMappersToo(t *testing.T) {
	t.Parallel()
	c := prepare(t, t.TempDir(), "run", "--map", `sleep 60 >/dev/null 2>&1 & echo $$ $!; `+shellCat+`; kill $!`)
	c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	c.start().await(c.stdout, "\n", 1)
	c.signal(syscall.SIGTSTP)
	awaitStopped(t, append(strings.Fields(c.stdout.String()), fmt.Sprint(c.cmd.Process.Pid))...)
	c.signal(syscall.SIGCONT)
	c.feed("a\n").exits(0).balances(2, 0)
}
