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

func interruptGroup(*os.Process) {}
func killGroup(*os.Process)      {}
func pipeBytes(*os.File) int     { return 0 }

func writeSome(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func widen(*os.File) {}
