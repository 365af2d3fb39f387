package main

import (
	"fmt"
	"os"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
)

// onTerminal makes a child the leader of a session with a terminal of its own.
func onTerminal(c *child) *child {
	c.t.Helper()
	master, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(c.t, err)
	c.t.Cleanup(func() { master.Close() })
	check(c.t, unix.IoctlSetPointerInt(int(master.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetInt(int(master.Fd()), unix.TIOCGPTN)
	check(c.t, err)
	terminal, err := os.OpenFile(fmt.Sprint("/dev/pts/", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(c.t, err)
	c.t.Cleanup(func() { terminal.Close() })
	c.cmd.ExtraFiles, c.cmd.SysProcAttr = []*os.File{terminal}, &syscall.SysProcAttr{Setsid: true, Setctty: true, Ctty: 3}
	return c
}

func TestAWorkerThatAsksTheTerminalFailsTheJob(t *testing.T) {
	t.Parallel()
	for _, script := range []string{"read word </dev/tty", "stty -echo </dev/tty", "timeout 600 head -1 /dev/tty"} {
		for _, flags := range []string{"-q", "--ack=line"} {
			onTerminal(prepare(t, "", "run", "-j", "1", flags, "--", "sh", "-c", script+"; cat")).start().feed("a\n").exits(1, "asked the terminal")
		}
	}
	onTerminal(prepare(t, "", "run", "-j", "1", "--", "sh", "-c", "echo note >/dev/tty; cat")).start().feed("a\n").exits(0)
}

// shellCat copies lines without starting a program. A shell that is stopped as
// it starts one waits in vfork, and so never shows as stopped itself.
const shellCat = `while read -r line; do echo "$line"; done`

func awaitStopped(t *testing.T, pids ...string) {
	t.Helper()
	eventually(t, func() error {
		for _, pid := range pids {
			if stat := fileText(t, "/proc", pid, "stat"); !strings.Contains(stat, ") T ") {
				return fmt.Errorf("a process has not stopped: %.40s", stat)
			}
		}
		return nil
	})
}

func TestCtrlZStopsTheWorkersToo(t *testing.T) {
	eachWay(t, "route=rebalance", `sleep 600 >/dev/null 2>&1 & echo $$ $! >>pids; `+shellCat+`; kill $!`, func(t *testing.T, w *way) {
		c := w.prepare("")
		c.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		c.start()
		for round := 1; round <= 2; round++ {
			c.write("a\nb\n")
			c.await(c.stdout, "\n", 2*round)
			c.signal(syscall.SIGTSTP)
			awaitStopped(t, append(strings.Fields(w.text("pids")), fmt.Sprint(c.cmd.Process.Pid))...)
			c.signal(syscall.SIGCONT)
		}
		c.feed("c\n").exits(0).balances(5, 0)
	})
}
