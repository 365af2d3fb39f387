//go:build !race

package eventloop

import (
	"bytes"
	"errors"
	"testing"

	"golang.org/x/sys/unix"
)

func TestAVectorWritesManySlicesWithoutGarbage(t *testing.T) {
	fds, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_NONBLOCK, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Close(fds[0])
	defer unix.Close(fds[1])
	var batch [][]byte
	for i := range 100 {
		batch = append(batch, bytes.Repeat([]byte{byte(i)}, i))
	}
	want := bytes.Join(batch, nil)
	got := make([]byte, len(want)+1)

	var v vector
	allocs := testing.AllocsPerRun(10, func() {
		if n, err := v.write(fds[0], batch); n != len(want) || err != nil {
			t.Fatalf("wrote %d of %d bytes: %v", n, len(want), err)
		}
		if n, err := unix.Read(fds[1], got); err != nil || !bytes.Equal(got[:n], want) {
			t.Fatalf("read %d bytes that are not the batch: %v", n, err)
		}
	})
	if allocs != 0 {
		t.Errorf("a write made %v allocations", allocs)
	}

	n := 0
	for err == nil {
		n, err = v.write(fds[0], batch)
	}
	if n != 0 || !errors.Is(err, unix.EAGAIN) {
		t.Errorf("a full socket took %d bytes, with %v", n, err)
	}
}
