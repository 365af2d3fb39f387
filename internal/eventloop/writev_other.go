//go:build !linux && !darwin

package eventloop

import "errors"

// writev leaves every write to the loop.
func writev(int, [][]byte) (int, error) { return 0, errors.ErrUnsupported }
