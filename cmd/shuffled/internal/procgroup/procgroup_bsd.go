//go:build unix && !linux

package procgroup

import "syscall"

// dieWithParent has no portable form. An orphan still sees its pipes close.
func dieWithParent(*syscall.SysProcAttr) {}
