package eventloop

import (
	"bytes"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/shuffled/shuffled/transport/internal/memory"
)

// loopback returns a socket whose descriptor the test writes to in the loop's place, and its peer.
func loopback(t *testing.T) (s *Socket, file *os.File, peer net.Conn) {
	t.Helper()
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	defer l.Close()
	c, err := net.Dial("tcp", l.Addr().String())
	must(err)
	defer c.Close()
	peer, err = l.Accept()
	must(err)
	must(peer.SetDeadline(time.Now().Add(time.Minute)))
	file, err = c.(*net.TCPConn).File()
	must(err)
	s = &Socket{loops: New(1, slog.New(slog.DiscardHandler)), fd: int(file.Fd())}
	must(unix.SetNonblock(s.fd, true))
	t.Cleanup(func() {
		s.loops.splicer.stop()
		file.Close()
		peer.Close()
	})
	s.loops.splicer.start()
	if s.Splices() {
		s.writeDirect([][]byte{{0}}, true)
		_, err = peer.Read(make([]byte, 1))
		must(err)
	}
	if !s.Splices() {
		t.Skip("this system does not splice")
	}
	return s, file, peer
}

func read(t *testing.T, peer net.Conn, n int) []byte {
	t.Helper()
	got := make([]byte, n)
	if _, err := io.ReadFull(peer, got); err != nil {
		t.Fatal(err)
	}
	return got
}

func TestASocketRefersToSplicedMemoryUntilThatIsExposed(t *testing.T) {
	for name, c := range map[string]struct {
		spliced, exposed bool
		want             byte
	}{"copied": {false, false, 1}, "spliced": {true, false, 2}, "exposed": {true, true, 1}} {
		t.Run(name, func(t *testing.T) {
			s, _, peer := loopback(t)
			data, page := memory.Copy(bytes.Repeat([]byte{1}, 16<<10))
			if rest := s.writeDirect([][]byte{data}, c.spliced); len(rest) > 0 {
				t.Fatal("an empty socket does not take a small batch")
			}
			if c.exposed {
				page.Expose()
			}
			page.Release()
			copy(data, bytes.Repeat([]byte{2}, len(data))) // as its next user would
			if got := read(t, peer, len(data)); bytes.Count(got, []byte{c.want}) != len(got) {
				t.Errorf("the peer reads %v, and not only %d", got[:4], c.want)
			}
			runtime.KeepAlive(data)
		})
	}
}

// fill splices until the socket is full, and returns what it has taken.
func fill(t *testing.T, s *Socket) (taken []byte) {
	for i := byte(0); ; i++ {
		batch := append([]byte{i + 1, i + 2, i + 3}, bytes.Repeat([]byte{i}, 100_000)...)
		t.Cleanup(func() { runtime.KeepAlive(batch) })
		taken = append(taken, batch...)
		if rest := s.writeDirect([][]byte{batch[:3], batch[3:]}, true); len(rest) > 0 {
			return taken[:len(taken)-len(bytes.Join(rest, nil))]
		}
	}
}

func TestWhatAFullSocketLeavesOfABatchIsNeverSentLater(t *testing.T) {
	s, _, peer := loopback(t)
	if want := fill(t, s); !bytes.Equal(read(t, peer, len(want)), want) {
		t.Fatal("the peer does not read what the socket took")
	}
	s.writeDirect([][]byte{[]byte("next")}, true)
	if got := read(t, peer, 4); string(got) != "next" || !s.Splices() {
		t.Errorf("the next batch arrives as %q; still splicing: %v", got, s.Splices())
	}
}

func TestASocketThatIsDroppedSendsNoMore(t *testing.T) {
	s, file, peer := loopback(t)
	taken := fill(t, s)
	s.retire()
	file.Close()
	if got, err := io.ReadAll(peer); len(got) >= len(taken) || !errors.Is(err, unix.ECONNRESET) {
		t.Errorf("the peer reads %d of %d bytes, and then: %v", len(got), len(taken), err)
	}
}

func TestABatchThatCannotBeSplicedIsCopied(t *testing.T) {
	s, _, peer := loopback(t)
	p := s.loops.splicer.pipes[0]
	p.close()
	p.ends = [2]int{-1, -1}
	if rest := s.writeDirect([][]byte{[]byte("copied")}, true); len(rest) > 0 || string(read(t, peer, 6)) != "copied" {
		t.Errorf("%q is left", rest)
	}
}

func TestSplicingIsGivenUpOnlyIfTheSystemForbidsIt(t *testing.T) {
	for err, goesOn := range map[error]bool{
		nil: true, unix.EAGAIN: true, unix.EPIPE: true, unix.EMFILE: true, unix.EINTR: true,
		unix.ENOSYS: false, unix.EPERM: false, unix.EACCES: false, unix.EINVAL: false,
	} {
		var s splicer
		s.on.Store(true)
		s.judge(err)
		if s.works() != goesOn {
			t.Errorf("after %v it works: %v", err, s.works())
		}
	}
}
