package daemon

import (
	"net"
	"os"
	"testing"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
)

func TestANodeWhoseOwnNameIsLoopbackListensEverywhere(t *testing.T) {
	resolve := func(_, addr string) (*net.TCPAddr, error) {
		if addr == "far:1" {
			return &net.TCPAddr{IP: net.IPv4(192, 0, 2, 1)}, nil
		}
		if addr == "unknown:1" {
			return nil, os.ErrNotExist
		}
		return &net.TCPAddr{IP: net.IPv4(127, 0, 1, 1)}, nil
	}
	for node, want := range map[config.Node]string{
		{Addr: "alpha:1", Listen: "alpha:1"}:         ":1",
		{Addr: "alpha:1", Listen: "beta:2"}:          "beta:2",
		{Addr: "far:1", Listen: "far:1"}:             "far:1",
		{Addr: "unknown:1", Listen: "unknown:1"}:     "unknown:1",
		{Addr: "LocalHost:1", Listen: "LocalHost:1"}: "LocalHost:1",
		{Addr: "127.0.0.1:1", Listen: "127.0.0.1:1"}: "127.0.0.1:1",
		{Addr: "[::1%lo]:1", Listen: "[::1%lo]:1"}:   "[::1%lo]:1",
	} {
		if got := listenAddr(&node, resolve); got != want {
			t.Errorf("%+v listens on %q, want %q", node, got, want)
		}
	}
}
