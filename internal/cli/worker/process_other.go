//go:build !unix

package worker

import (
	"errors"
	"os"
	"os/exec"
)

func startInGroup(*exec.Cmd) error {
	return errors.New("worker commands need the pipes and process groups of Unix")
}

const terminate, kill, halt, proceed = 0, 1, 2, 3

func signalGroup(int, int)               {}
func awaitExit(int, []int, func()) error { return errors.ErrUnsupported }
func (*process) guardTerminal()          {}
func pipeBytes(*os.File) int             { return 0 }

func writeSome(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func widen(*os.File) {}
