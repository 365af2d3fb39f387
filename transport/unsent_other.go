//go:build !linux && !darwin

package transport

import "net"

// limitUnsent does nothing where there is no TCP_NOTSENT_LOWAT.
func limitUnsent(net.Conn) {}
