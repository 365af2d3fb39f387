// Package veth makes two network namespaces, joined by a virtual Ethernet cable.
// Between them TCP has an ordinary link's segments and queues, which loopback
// lacks. The package owns the namespaces, and leaves what runs in them to its
// caller.
//
// The namespaces have no names, and nothing outside them is changed. The kernel
// removes them once the pair is closed and their processes have ended, also if
// this process is killed.
package veth

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
)

// MTU is the size of the cable's largest packet.
const MTU = 1500

const device = "eth0"

// A Pair is the two ends of a cable.
type Pair [2]End

// An End is one namespace.
type End struct {
	// Addr is from the range that is set aside for benchmarks.
	Addr      netip.Addr
	namespace *os.File
}

// New returns a pair, which must be closed. Unless qdisc is empty, it is the queueing
// discipline of both ends as tc takes it, such as "netem delay 1ms loss 0.1%".
// It needs the right to administer networks, and the programs of iproute2.
func New(ctx context.Context, qdisc string) (_ *Pair, err error) {
	p := &Pair{{Addr: netip.MustParseAddr("198.18.0.1")}, {Addr: netip.MustParseAddr("198.18.0.2")}}
	defer func() {
		if err != nil {
			p.Close()
		}
	}()
	for i := range p {
		if p[i].namespace, err = newNamespace(); errors.Is(err, os.ErrPermission) {
			return nil, fmt.Errorf("making a network namespace: %w; run as root, or under unshare --user --map-root-user", err)
		} else if err != nil {
			return nil, fmt.Errorf("making a network namespace: %w", err)
		}
	}
	// The far namespace is the command's first extra file.
	if err := p[0].run(ctx, p[1].namespace, "ip", "link", "add", device, "type", "veth", "peer", "name", device, "netns", "/proc/self/fd/3"); err != nil {
		return nil, err
	}
	for _, end := range p {
		commands := [][]string{
			{"ip", "address", "add", end.Addr.String() + "/30", "dev", device},
			{"ip", "link", "set", device, "mtu", strconv.Itoa(MTU), "up"},
			{"ip", "link", "set", "lo", "up"},
		}
		if words := strings.Fields(qdisc); len(words) > 0 {
			commands = append(commands, slices.Concat([]string{"tc", "qdisc", "add", "dev", device, "root"}, words))
		}
		for _, command := range commands {
			if err := end.run(ctx, nil, command...); err != nil {
				return nil, err
			}
		}
	}
	return p, nil
}

func (e End) run(ctx context.Context, extra *os.File, command ...string) error {
	return e.Do(func() error {
		cmd := exec.CommandContext(ctx, command[0], command[1:]...)
		cmd.ExtraFiles = []*os.File{extra}
		out, err := cmd.CombinedOutput()
		switch {
		case errors.Is(err, exec.ErrNotFound):
			return fmt.Errorf("%w; install iproute2", err)
		case err != nil:
			return fmt.Errorf("%s: %w: %s", strings.Join(command, " "), err, bytes.TrimSpace(out))
		}
		return nil
	})
}

// Close lets go of the namespaces.
func (p *Pair) Close() {
	for _, end := range p {
		end.namespace.Close()
	}
}
