// Package checked switches on the costly checks of buffer ownership. They are
// on under the race detector and with the build tag shuffled_checked.
package checked

import "bytes"

var pattern = bytes.Repeat([]byte{0xDB}, 4096)

// Poison overwrites released memory, so that a late reader sees garbage at
// once instead of another record now and then.
func Poison(b []byte) {
	for len(b) > 0 {
		b = b[copy(b, pattern):]
	}
}

// Poisoned reports whether b is as Poison left it.
func Poisoned(b []byte) bool {
	for len(b) > 0 {
		n := min(len(b), len(pattern))
		if !bytes.Equal(b[:n], pattern[:n]) {
			return false
		}
		b = b[n:]
	}
	return true
}
