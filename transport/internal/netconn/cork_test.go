package netconn

import (
	"errors"
	"net"
	"slices"
	"testing"
)

// recorder notes each write that reaches the connection.
type recorder struct {
	net.Conn
	writes []string
	err    error
}

func (r *recorder) Write(b []byte) (int, error) {
	r.writes = append(r.writes, string(b))
	return len(b), r.err
}

func TestACorkGathersABatchAndHoldsNothingElseBack(t *testing.T) {
	conn := new(recorder)
	c := NewCork(conn)
	twice := func() error {
		_, first := c.Write([]byte("a"))
		_, second := c.Write([]byte("b"))
		return errors.Join(first, second)
	}
	before := c.corked(twice)
	c.Widen()
	if err := errors.Join(before, c.corked(twice), twice()); err != nil {
		t.Fatal(err)
	}
	if want := []string{"a", "b", "ab", "a", "b"}; !slices.Equal(conn.writes, want) {
		t.Errorf("got %q, want %q", conn.writes, want)
	}
	conn.err = net.ErrClosed
	if err := c.corked(twice); !errors.Is(err, net.ErrClosed) {
		t.Errorf("a failed batch gives %v", err)
	}
}
