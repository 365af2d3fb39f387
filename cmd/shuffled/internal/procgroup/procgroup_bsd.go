//go:build unix && !linux

package procgroup

import (
	"os"
	"syscall"
)

// dieWithParent has no portable form, which leaves it to the guardian.
func dieWithParent(*syscall.SysProcAttr) {}

func executable() (string, error) { return os.Executable() }

// sweep has nowhere to look.
func sweep(func(group int, mark string) bool) {}
