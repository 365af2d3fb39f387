// Package procgroup starts a command so that all that it starts in turn can be ended
// with it, and ends with this process even if that is killed.
//
// A command's processes are known by their process group. On Linux they are also known
// by a mark in their environment and by their parents, so that those which leave the
// group are found too. Pipes and exit statuses mean nothing here.
package procgroup

// A Group is a command and its descendants. Any goroutine may call its methods, and
// signalling a group that has no member left does nothing. It must be released.
type Group struct {
	id   int    // of the command's process, and of its process group
	mark string // its family, owner and number, with colons between
}

// PID returns the ID of the command's own process.
func (g Group) PID() int { return g.id }
