//go:build !unix

package mapper

import (
	"errors"
	"os"
	"os/exec"
)

func startInSession(*exec.Cmd) error { return errors.New("--map needs a Unix system") }

func interruptGroup(*os.Process)     {}
func killGroup(*os.Process)          {}
func suspendGroup(*os.Process, bool) {}
