//go:build unix

package stdio

import (
	"bytes"
	"errors"
	"io"
	"os"
	"syscall"
	"testing"
)

func TestAPipeThatTurnsNonBlockingLosesNothing(t *testing.T) {
	var fds [2]int
	if err := syscall.Pipe(fds[:]); err != nil {
		t.Fatal(err)
	}
	r, w := os.NewFile(uintptr(fds[0]), "r"), os.NewFile(uintptr(fds[1]), "w")
	defer r.Close()
	if err := errors.Join(syscall.SetNonblock(fds[0], true), syscall.SetNonblock(fds[1], true)); err != nil {
		t.Fatal(err)
	}
	if _, err := r.Read(make([]byte, 1)); !errors.Is(err, syscall.EAGAIN) {
		t.Fatalf("a plain read gives %v, so nothing is being tested", err)
	}
	want, written := bytes.Repeat([]byte("0123456789\n"), 400_000), make(chan error, 1)
	go func() {
		_, err := Of(w).Write(want)
		written <- errors.Join(err, w.Close())
	}()
	got, err := io.ReadAll(Of(r))
	if err = errors.Join(err, <-written); err != nil || !bytes.Equal(got, want) {
		t.Fatalf("%d of %d bytes came through (%v)", len(got), len(want), err)
	}
}
