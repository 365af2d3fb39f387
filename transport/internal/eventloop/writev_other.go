//go:build !linux && !darwin

package eventloop

import "errors"

// A vector leaves every write to gnet on this system.
type vector struct{}

func (*vector) write(int, [][]byte) (int, error) { return 0, errors.ErrUnsupported }
