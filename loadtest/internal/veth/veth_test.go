package veth

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
)

func pair(t *testing.T) *Pair {
	t.Helper()
	p, err := New(t.Context(), "")
	if runtime.GOOS != "linux" || errors.Is(err, os.ErrPermission) || errors.Is(err, exec.ErrNotFound) {
		t.Skip(err)
	} else if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func TestTheEndsReachEachOtherAndHaveNoOtherLink(t *testing.T) {
	p := pair(t)
	var l net.Listener
	if err := p[1].Do(func() (err error) {
		l, err = net.Listen("tcp", netip.AddrPortFrom(p[1].Addr, 0).String())
		return err
	}); err != nil {
		t.Fatal(err)
	}
	defer l.Close()
	if err := p[0].Do(func() error {
		links, err := net.Interfaces()
		for _, link := range links {
			if link.Flags&net.FlagUp != 0 && link.Name != "lo" && (link.Name != device || link.MTU != MTU) {
				t.Errorf("there is a link %+v", link)
			}
		}
		if err != nil {
			return err
		}
		c, err := net.Dial("tcp", l.Addr().String())
		if err != nil {
			return err
		}
		if from := c.LocalAddr().(*net.TCPAddr).IP.String(); from != p[0].Addr.String() {
			t.Errorf("dialled from %s", from)
		}
		return c.Close()
	}); err != nil {
		t.Fatal(err)
	}
}

func TestADisciplineThatTheKernelLacksIsNamed(t *testing.T) {
	pair(t)
	if _, err := New(t.Context(), "nonesuch"); err == nil || !strings.Contains(err.Error(), "root nonesuch") {
		t.Errorf("got %v", err)
	}
}
