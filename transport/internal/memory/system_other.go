//go:build !linux

package memory

// CanExpose reports whether [Page.Expose] works in this process.
func CanExpose() bool { return false }

func disown([]byte) { panic("memory: a page was exposed on a system that cannot do that") }
