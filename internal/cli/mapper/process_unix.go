//go:build unix

package mapper

import (
	"os"
	"os/exec"
	"syscall"
)

// startInSession lets a mapper's children be stopped with it. It has no terminal,
// so a prompt for a password fails at once, where in a mere group it would hang.
func startInSession(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	dieWithParent(cmd.SysProcAttr)
	return cmd.Start()
}

// signalGroup fails only if the group has no member left.
func signalGroup(p *os.Process, signal syscall.Signal) { _ = syscall.Kill(-p.Pid, signal) }

func interruptGroup(p *os.Process) { signalGroup(p, syscall.SIGTERM) }
func killGroup(p *os.Process)      { signalGroup(p, syscall.SIGKILL) }

func suspendGroup(p *os.Process, suspend bool) {
	if suspend {
		signalGroup(p, syscall.SIGSTOP)
	} else {
		signalGroup(p, syscall.SIGCONT)
	}
}
