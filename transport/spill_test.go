package transport_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/internal/faultfs"
)

// onDisk gives a node a folder, and so little memory that it soon needs it.
func onDisk(dir string) func(*transport.Config) {
	return func(c *transport.Config) {
		c.SpillDir, c.Memory = dir, 64*bufferSize
		c.SetFiles(faultfs.FS(func(string, string) error { return nil }))
	}
}

func through(hook faultfs.FS) func(*transport.Config) {
	return func(c *transport.Config) { c.SetFiles(hook) }
}

// filesIn leaves out the nodes' locks.
func filesIn(dir string) (paths []string) {
	_ = filepath.WalkDir(dir, func(path string, e fs.DirEntry, err error) error {
		if err == nil && !e.IsDir() && filepath.Ext(path) != ".lock" {
			paths = append(paths, path)
		}
		return nil
	})
	return paths
}

// A script is a mix of records and events that a seed stands for, so that a consumer can check
// all that it gets without a copy of it.
type script struct {
	seed             uint64
	steps, consumers int
	plain            bool // only small records, each for one consumer
}

type step struct {
	to    int
	event bool
	size  int
}

func (s script) all(yield func(int, step) bool) {
	r := rand.New(rand.NewPCG(s.seed, 1))
	for i := range s.steps {
		st := step{to: r.IntN(s.consumers), size: r.IntN(300)}
		switch roll := r.IntN(2000); {
		case s.plain:
		case roll < 20:
			st.event = true
		case roll < 24:
			st.to, st.event = transport.All, true
		case roll < 40:
			st.to = transport.All
		case roll < 42:
			st.size = bufferSize - 4 + r.IntN(3*bufferSize)
		case roll == 42:
			st.to, st.size = transport.All, bufferSize-4+r.IntN(bufferSize)
		}
		if !yield(i, st) {
			return
		}
	}
}

var noise = func() []byte {
	b := make([]byte, 5*bufferSize)
	for i := 0; i < len(b); i += 8 {
		binary.LittleEndian.PutUint64(b[i:], uint64(i)*0x9E3779B1)
	}
	return b
}()

func (st step) data(i int) []byte { return noise[i%(bufferSize-1):][:st.size] }

func (s script) write(out *transport.Output) (err error) {
	for i, st := range s.all {
		if st.event {
			err = out.Emit(st.to, transport.Event{Kind: transport.EventCustom, Value: int64(i), Data: st.data(i)})
		} else {
			err = out.Write(st.to, st.data(i))
		}
		if err != nil {
			break
		}
	}
	return err
}

// errWrong is a stream that is not the one that was written, which no failure excuses.
var errWrong = errors.New("the stream is wrong")

// read checks one consumer's stream from the end of so many records on.
func (s script) read(in *transport.Input, consumer int, skip uint64, next func() bool) error {
	for i, st := range s.all {
		switch {
		case st.to != consumer && st.to != transport.All:
		case skip > 0:
			if !st.event {
				skip--
			}
		case !next():
			if err := in.Err(); err != nil && err != transport.ErrProducerEnded { //nolint:errorlint // never wrapped
				return err
			}
			return fmt.Errorf("%w: consumer %d's ends before step %d", errWrong, consumer, i)
		case st.event != (in.Event() != nil),
			st.event && (in.Event().Value != int64(i) || !bytes.Equal(in.Event().Data, st.data(i))),
			!st.event && !bytes.Equal(in.Record(), st.data(i)):
			return fmt.Errorf("%w: consumer %d has %d bytes or %v at step %d, which is %+v", errWrong, consumer, len(in.Record()), in.Event(), i, st)
		}
	}
	if next() {
		return fmt.Errorf("%w: consumer %d's goes on after its end", errWrong, consumer)
	}
	if err := in.Err(); err != transport.ErrProducerEnded { //nolint:errorlint // never wrapped
		return err
	}
	return nil
}

func (s script) reader(n *testnet.Net, in *transport.Input, consumer int) *testnet.Task {
	return n.Go(func() error { return s.read(in, consumer, 0, in.Next) })
}

func TestSpillWritesOnWhileConsumersAreStoppedOrAbsent(t *testing.T) {
	for kind, widths := range map[testnet.Kind][]int{testnet.Local: {3}, testnet.EventLoop: {1, 20}} {
		for _, consumers := range widths {
			for _, state := range []string{"one stopped", "all stopped", "absent"} {
				t.Run(fmt.Sprint(kind, "/", consumers, "/", state), func(t *testing.T) {
					dir, n := t.TempDir(), testnet.New(t, kind)
					a := n.Node("a", onDisk(dir), buffers(32))
					b := n.Node("b")
					s := script{seed: rand.Uint64(), steps: 10000, consumers: consumers}
					t.Log("seed", s.seed)
					out := n.Output(a, transport.OutputConfig{To: to(b, consumers), Storage: transport.Spill, Compression: transport.Compression(consumers % 3)})
					ins, readers := make([]*transport.Input, consumers), make([]*testnet.Task, consumers)
					for i := range ins {
						if state != "absent" {
							ins[i] = n.Input(b, transport.InputConfig{Subtask: i, Events: true})
						}
						if state == "one stopped" && i > 0 {
							readers[i] = s.reader(n, ins[i], i)
						}
					}
					check(t, s.write(out))
					if got := out.Stats(); (got.Spilled == 0 || got.OnDisk == 0 || a.Stats().OnDisk == 0) && (consumers < 20 || readers[1] == nil) {
						t.Errorf("nothing is on disk: %+v", got)
					}
					for i := range ins {
						if ins[i] == nil {
							ins[i] = n.Input(b, transport.InputConfig{Subtask: i, Events: true})
						}
						if readers[i] == nil {
							readers[i] = s.reader(n, ins[i], i)
						}
					}
					check(t, out.Sync(n.Ctx))
					check(t, out.Finish(n.Ctx))
					for _, r := range readers {
						r.Wait()
					}
					if got := out.Stats(); got.Confirmed != got.Records || got.Backlog.Bytes != 0 {
						t.Errorf("the counts do not add up: %+v", got)
					}
					until(t, "the files are gone", func() bool { return a.Stats().OnDisk == 0 && len(filesIn(dir)) == 0 })
				})
			}
		}
	}
}

func TestSpillKeepsOrderWhileConsumersComeAndGoBehind(t *testing.T) {
	for _, limit := range []int64{0, 300 << 10} {
		dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
		a, b := n.Node("a", onDisk(dir), buffers(16), func(c *transport.Config) { c.SpillLimit = limit }), n.Node("b", buffers(32))
		s := script{seed: rand.Uint64(), steps: 12000, consumers: 5}
		t.Log("seed", s.seed)
		out := n.Output(a, transport.OutputConfig{To: to(b, s.consumers), Storage: transport.Spill})
		var readers []*testnet.Task
		for i := range s.consumers {
			in := n.Input(b, transport.InputConfig{Subtask: i, Events: true})
			readers = append(readers, n.Go(func() error {
				return s.read(in, i, 0, func() bool {
					if rand.IntN(500) == 0 {
						time.Sleep(rand.N(40 * time.Millisecond)) // the workload, and no wait for anything
					}
					return in.Next()
				})
			}))
		}
		check(t, s.write(out))
		check(t, out.Finish(n.Ctx))
		for _, r := range readers {
			r.Wait()
		}
	}
}

func TestSpillLeavesTheDiskAloneWhileTheLinkIsDown(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		relay := n.Relay("b")
		a, b := n.Node("a", onDisk(t.TempDir())), n.Node("b")
		s := script{steps: 20000, consumers: 1, plain: true}
		out := n.Output(a, transport.OutputConfig{To: to(b, 1), Storage: transport.Spill})
		in := n.Input(b, transport.InputConfig{})
		warmUp(t, n, out, in, 100)
		reader := s.reader(n, in, 0)
		relay.Discard()
		relay.Cut()
		time.Sleep(time.Millisecond)
		writer := n.Go(func() error { return s.write(out) })
		time.Sleep(3 * time.Second)
		if got := out.Stats().Spilled; got != 0 || !writer.Running() {
			t.Errorf("the producer went on without a link, and spilled %d bytes", got)
		}
		relay.Mend()
		writer.Wait()
		check(t, out.Finish(n.Ctx))
		reader.Wait()
	})
}

func TestSpillLetsConsumersReadOneProducerAtATime(t *testing.T) {
	n := testnet.New(t, testnet.EventLoop)
	a, b := n.Node("a", onDisk(t.TempDir())), n.Node("b", buffers(32))
	s := script{steps: 30000, consumers: 2, plain: true}
	var tasks []*testnet.Task
	for i := range 2 {
		out := n.Output(a, transport.OutputConfig{Subtask: i, To: to(b, 2), Storage: transport.Spill})
		in := n.Input(b, transport.InputConfig{Subtask: i, Producers: 2})
		tasks = append(tasks, n.Go(func() error {
			if err := s.write(out); err != nil {
				return err
			}
			return out.Finish(n.Ctx)
		}), n.Go(func() error { // each begins with the producer that the other leaves waiting
			if err := s.read(in, i, 0, func() bool { return in.NextFrom(i) }); err != nil {
				return err
			}
			return s.read(in, i, 0, func() bool { return in.NextFrom(1 - i) })
		}))
	}
	for _, task := range tasks {
		task.Wait()
	}
}

func TestSpillWaitsAtItsLimitAndFailsIfThatLasts(t *testing.T) {
	const limit = 1 << 20
	for _, timeout := range []time.Duration{-1, 5 * time.Second} {
		testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
			dir := t.TempDir()
			a, b := n.Node("a", onDisk(dir), func(c *transport.Config) { c.SpillLimit = limit }), n.Node("b", buffers(16))
			s := script{steps: 40000, consumers: 1, plain: true}
			out := n.Output(a, transport.OutputConfig{To: to(b, 1), Storage: transport.Spill, SpillTimeout: timeout})
			in := n.Input(b, transport.InputConfig{})
			writer := n.Go(func() error { return s.write(out) })
			time.Sleep(4 * time.Second)
			if got := a.Stats().OnDisk; got > limit || got < limit/2 || !writer.Running() {
				t.Fatalf("%d bytes are on disk, and the writer runs: %v", got, writer.Running())
			}
			if time.Sleep(2 * time.Second); timeout > 0 {
				fails(t, writer.Err(), transport.ErrQuota, dir, "5s")
				fails(t, s.read(in, 0, 0, in.Next), transport.ErrAborted, dir)
				until(t, "the files are gone", func() bool { return a.Stats().OnDisk == 0 && len(filesIn(dir)) == 0 })
				return
			}
			reader := s.reader(n, in, 0)
			writer.Wait()
			check(t, out.Finish(n.Ctx))
			reader.Wait()
		})
	}
}

func TestSpillDropsWhatIsOnDiskForAConsumerThatHasEnough(t *testing.T) {
	dir, n := t.TempDir(), testnet.New(t, testnet.EventLoop)
	a, b := n.Node("a", onDisk(dir)), n.Node("b", buffers(16))
	out := n.Output(a, transport.OutputConfig{To: to(b, 1), Storage: transport.Spill})
	in := n.Input(b, transport.InputConfig{})
	check(t, script{steps: 30000, consumers: 1, plain: true}.write(out))
	in.Enough()
	until(t, "the files are gone", func() bool { return a.Stats().OnDisk == 0 && len(filesIn(dir)) == 0 })
	check(t, out.Finish(n.Ctx))
}

func TestASlowDiskHoldsUpNoOtherExchange(t *testing.T) {
	n, held, goOn := testnet.New(t, testnet.EventLoop), make(chan struct{}), make(chan struct{})
	var once atomic.Bool
	a := n.Node("a", onDisk(t.TempDir()), through(func(op, _ string) error {
		if op == "write" && !once.Swap(true) {
			close(held)
			<-goOn
		}
		return nil
	}))
	b := n.Node("b")
	s := script{steps: 30000, consumers: 1, plain: true}
	out := n.Output(a, transport.OutputConfig{To: to(b, 1), Storage: transport.Spill})
	writer := n.Go(func() error { return s.write(out) })
	<-held
	other, in := n.Channel("other", a, b)
	n.Transfer(other, in, records("r", 20000, 100))
	a.Stats()
	close(goOn)
	writer.Wait()
}

// Each call of the file system fails in turn. The consumer must get the whole stream or an
// error that names the folder.
func TestEveryFaultOfTheDiskIsNamed(t *testing.T) {
	s := script{steps: 1500, consumers: 2}
	for _, storage := range []transport.Storage{transport.Spill, transport.Keep} {
		for at, hit := int64(1), true; hit; at++ {
			testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
				dir := t.TempDir()
				var calls atomic.Int64
				var armed atomic.Bool
				a := n.Node("a", onDisk(dir), buffers(12), through(func(string, string) error {
					if armed.Load() && calls.Add(1) == at {
						return syscall.ENOSPC
					}
					return nil
				}))
				b := n.Node("b")
				armed.Store(true)
				out := n.Output(a, transport.OutputConfig{To: to(b, 2), Producers: 1, Storage: storage})
				err := s.write(out)
				if err == nil && storage == transport.Keep {
					err = out.Finish(n.Ctx)
				}
				errs := []error{err}
				if err == nil {
					var readers []*testnet.Task
					for i := range 2 {
						if storage == transport.Keep {
							readers = append(readers, s.reader(n, replay(t, n, b, i, transport.Source{Node: "a"}), i))
						} else {
							readers = append(readers, s.reader(n, n.Input(b, transport.InputConfig{Subtask: i, Events: true}), i))
						}
					}
					errs = []error{out.Finish(n.Ctx), readers[0].Err(), readers[1].Err()}
				} else if kept, _ := a.Kept(); len(kept) > 0 {
					t.Errorf("an output that failed is kept: %v", kept)
				}
				for i, err := range errs {
					// The first reader may set the fault off before the second has opened. That
					// one then waits for a producer, as after any failure.
					if i == 2 && storage == transport.Spill && errs[0] != nil && errors.Is(err, transport.ErrTimeout) {
						continue
					}
					if err != nil {
						fails(t, err, err, dir, syscall.ENOSPC.Error())
					}
				}
				out.Close()
				time.Sleep(time.Second)
				armed.Store(false)
				if hit = calls.Load() >= at; !hit && at < 20 {
					t.Errorf("there are only %d calls", at)
				}
			})
		}
	}
}
