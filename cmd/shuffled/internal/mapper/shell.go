package mapper

import (
	"errors"
	"os/exec"
	"strings"
	"sync"
	"syscall"
)

// pipefailShell is the first shell in which a pipeline fails if any of its commands does.
// Debian's sh has that option only since 2024.
var pipefailShell = sync.OnceValue(func() string {
	for _, shell := range []string{"/bin/sh", "bash"} {
		if exec.Command(shell, "-o", "pipefail", "-c", ":").Run() == nil {
			return shell
		}
	}
	return ""
})

func shellCommand(text string) *exec.Cmd {
	if !strings.Contains(text, "|") {
		return exec.Command("/bin/sh", "-c", text)
	}
	cmd := exec.Command(pipefailShell(), "-o", "pipefail", "-c", text)
	cmd.Args[0] = "sh" // by that name, bash keeps to POSIX
	if pipefailShell() == "" {
		cmd.Err = errors.New("a pipeline in --map needs bash, or a /bin/sh with pipefail, to tell whether it has failed")
	}
	return cmd
}

// unlessCutShort drops the failure of a command whose reader, such as head, has had enough.
// After && or set -e, that failure may have kept another command from running, and stands.
func unlessCutShort(status error, text string) error {
	exit, exited := errors.AsType[*exec.ExitError](status)
	if exited && exit.ExitCode() == 128+int(syscall.SIGPIPE) && !strings.Contains(text, "&&") && !strings.Contains(text, "set -") {
		return nil
	}
	return status
}
