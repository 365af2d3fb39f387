// Package procgroup starts a command so that its children can be signalled with it,
// and so that, on Linux, it dies with this process. Waiting for it is left to the caller.
package procgroup

// A Group is a process and its children, known by that process's ID. Signalling a
// group that has no member left does nothing.
type Group int
