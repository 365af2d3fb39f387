package framing

import "unsafe"

const cacheLine = 64

// Dense reports whether so many random visits to a table are worth a call of Warm. Loading cache lines
// in order costs a fraction of missing them.
func Dense[T any](table []T, visits int) bool {
	var zero T
	return 4*visits*cacheLine >= len(table)*int(unsafe.Sizeof(zero))
}
