//go:build !linux

package eventloop

// A splicer never works on this system.
type splicer struct{}

func (*splicer) start()                          {}
func (*splicer) works() bool                     { return false }
func (*splicer) write(int, [][]byte) (int, bool) { return 0, false }
func (*splicer) stop()                           {}

func resetOnClose(int) {}
