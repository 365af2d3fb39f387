//go:build !unix

package worker

import (
	"errors"
	"os"
)

func awaitExit(int, []int, func()) error { return errors.ErrUnsupported }
func (*process) guardTerminal()          {}
func pipeBytes(*os.File) int             { return 0 }

func writeSome(uintptr, []byte) (int, error) { return 0, errors.ErrUnsupported }

func widen(*os.File) {}
