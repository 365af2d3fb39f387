//go:build unix && !linux

package mapper

import "syscall"

func dieWithParent(*syscall.SysProcAttr) {}
