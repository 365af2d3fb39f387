//go:build unix

package procgroup

import (
	"os/exec"
	"syscall"
)

// Start starts cmd in a group of its own, which a terminal's Ctrl-C does not reach.
// If it reads the terminal it is stopped, which the caller must look out for.
func Start(cmd *exec.Cmd) (Group, error) { return start(cmd, &syscall.SysProcAttr{Setpgid: true}) }

// StartSession starts cmd in a session of its own. That has no terminal, so a
// prompt for a password fails at once.
func StartSession(cmd *exec.Cmd) (Group, error) {
	return start(cmd, &syscall.SysProcAttr{Setsid: true})
}

func start(cmd *exec.Cmd, attr *syscall.SysProcAttr) (Group, error) {
	dieWithParent(attr)
	cmd.SysProcAttr = attr
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return Group(cmd.Process.Pid), nil
}

// Terminate asks the group to end, and wakes it so that it can.
func (g Group) Terminate() {
	g.signal(syscall.SIGTERM)
	g.signal(syscall.SIGCONT)
}

// Kill ends the group.
func (g Group) Kill() { g.signal(syscall.SIGKILL) }

// Suspend stops the group, or lets it go on.
func (g Group) Suspend(suspend bool) {
	if suspend {
		g.signal(syscall.SIGSTOP)
	} else {
		g.signal(syscall.SIGCONT)
	}
}

func (g Group) signal(s syscall.Signal) { _ = syscall.Kill(-int(g), s) }
