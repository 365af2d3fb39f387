package testnet

import (
	"bytes"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/shuffled/shuffled/transport"
)

// A Task is work on another goroutine, which ends by the time the Net's context does.
type Task struct {
	t       testing.TB
	done    chan struct{}
	records [][]byte
	err     error
}

// Go runs f on a goroutine that the test waits for at its end.
func (n *Net) Go(f func() error) *Task {
	return n.start(func(*Task) error { return f() })
}

func (n *Net) start(f func(*Task) error) *Task {
	task := &Task{t: n.t, done: make(chan struct{})}
	n.tasks.Go(func() {
		defer close(task.done)
		task.err = f(task)
	})
	return task
}

// Send writes the records on channel 0 and finishes the output.
func (n *Net) Send(out *transport.Output, records [][]byte) *Task {
	return n.SendBy(out, func(record []byte) error { return out.Write(0, record) }, records)
}

// SendBy writes the records with write and finishes the output.
func (n *Net) SendBy(out *transport.Output, write func([]byte) error, records [][]byte) *Task {
	return n.Go(func() error {
		for _, record := range records {
			if err := write(record); err != nil {
				return err
			}
		}
		return out.Finish(n.Ctx)
	})
}

// Receive reads the input's records to their end.
func (n *Net) Receive(in *transport.Input) *Task {
	return n.start(func(task *Task) error {
		for in.Next() {
			if in.Event() == nil {
				task.records = append(task.records, in.Copy())
			}
		}
		return in.Err()
	})
}

// Transfer sends the records from out to in, and checks that they arrive.
func (n *Net) Transfer(out *transport.Output, in *transport.Input, records [][]byte) {
	n.t.Helper()
	sent := n.Send(out, records)
	Same(n.t, n.Receive(in).Wait(), records)
	sent.Wait()
}

// Running reports whether the task has yet to end.
func (task *Task) Running() bool {
	select {
	case <-task.done:
		return false
	default:
		return true
	}
}

// Result waits for the task, and returns the records that it received, if any.
func (task *Task) Result() ([][]byte, error) {
	<-task.done
	return task.records, task.err
}

// Err waits for the task.
func (task *Task) Err() error {
	<-task.done
	return task.err
}

// Wait is Result for a task that must succeed.
func (task *Task) Wait() [][]byte {
	task.t.Helper()
	Check(task.t, task.Err())
	return task.records
}

// Records returns records that can be compressed, and that start with the tag and
// their number as far as there is room. They take the sizes in turn.
func Records(tag string, count int, sizes ...int) [][]byte {
	records := make([][]byte, count)
	for i := range records {
		size, unit := sizes[i%len(sizes)], fmt.Appendf(nil, "%s%07d,", tag, i)
		records[i] = bytes.Repeat(unit, size/len(unit)+1)[:size]
	}
	return records
}

// Same fails the test unless got is want, in order.
func Same(t testing.TB, got, want [][]byte) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if !bytes.Equal(got[i], want[i]) {
			t.Fatalf("record %d is %.40q (%d bytes), want %.40q (%d bytes)", i, got[i], len(got[i]), want[i], len(want[i]))
		}
	}
	if len(got) != len(want) {
		t.Fatalf("got %d records, want %d", len(got), len(want))
	}
}

// Check fails the test on an error.
func Check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Fails fails the test unless err has the cause and its message all the words.
func Fails(t testing.TB, err, cause error, words ...string) {
	t.Helper()
	if !errors.Is(err, cause) {
		t.Fatalf("got %v, want %v", err, cause)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("the error %q does not say %q", err, word)
		}
	}
}

// Until waits for a state that only Stats can show, and so has no signal.
func Until(t testing.TB, what string, reached func() bool) {
	t.Helper()
	if !poll(reached) {
		t.Fatalf("gave up waiting until %s", what)
	}
}

func poll(reached func() bool) bool {
	tick := time.NewTicker(time.Millisecond)
	defer tick.Stop()
	for start := time.Now(); !reached(); <-tick.C {
		if time.Since(start) > patience/2 {
			return false
		}
	}
	return true
}
