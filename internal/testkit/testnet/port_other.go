//go:build !linux

package testnet

import (
	"net"
	"testing"
)

// reservePort finds a loopback port that is free. Only Linux lets a test hold on to
// one while its listeners come and go.
func reservePort(t testing.TB) string {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	Check(t, err)
	defer l.Close()
	return l.Addr().String()
}
