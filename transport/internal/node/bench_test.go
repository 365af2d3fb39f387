package node_test

import (
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"testing"
	"time"

	"github.com/shuffled/shuffled/buffer"
	"github.com/shuffled/shuffled/transport/internal/fault"
	"github.com/shuffled/shuffled/transport/internal/framing"
	"github.com/shuffled/shuffled/transport/internal/memory"
	"github.com/shuffled/shuffled/transport/internal/node"
	"github.com/shuffled/shuffled/transport/internal/recv"
	"github.com/shuffled/shuffled/transport/internal/send"
	"github.com/shuffled/shuffled/transport/internal/stream"
	"github.com/shuffled/shuffled/watermark"
)

// recordTime is what writing or reading a record takes by the bench's clock. So the core makes the
// same decisions in every run, however fast the machine is.
const recordTime = 20 * time.Nanosecond

// A bench drives two nodes on one goroutine, with a copy in place of the kernel.
type bench struct {
	testing.TB
	now   time.Duration
	tasks []func()
	a, b  *host

	producers []*producer
	consumers []*consumer
	record    []byte
	keys      rand.PCG

	read, batches int // records, and writes of the producers' node
}

type host struct {
	*bench
	node    *node.Node
	pool    *buffer.Pool
	timerAt time.Duration
}

func (h *host) Now() time.Duration        { return h.now }
func (h *host) SetTimer(at time.Duration) { h.timerAt = at }
func (h *host) Go(f func())               { h.tasks = append(h.tasks, f) }
func (*host) Random() uint64              { return 1 }

func (h *host) Dial(d *stream.Dial) {
	h.Go(func() {
		near, far := &socket{host: h}, &socket{host: h.b}
		near.other, far.other = far, near
		hello, err := d.Hello()
		h.must(err)
		reply, conn := h.b.node.Links.Accept(hello, far)
		far.conn, near.conn = conn, d.Complete(reply, near)
	})
}

// newHost returns a node at the default settings.
func (b *bench) newHost(name string) *host {
	gate, err := watermark.New(0, 0)
	b.must(err)
	h := &host{bench: b, pool: buffer.NewPool(64<<20, 0)}
	h.node = node.New(node.Config{
		Config: stream.Config{Name: name, BufferSize: buffer.DefaultSize, Gate: *gate, Liveness: 5 * time.Second, Logger: slog.New(slog.DiscardHandler)},
		Pool:   h.pool, Slabs: memory.NewSlabs(32, 1<<20), MaxRecord: 1 << 20, MaxChannels: 1 << 22, MaxTrunks: 1 << 16, OpenTimeout: time.Second,
	}, h)
	return h
}

func (b *bench) must(err error) {
	if err != nil {
		b.Fatal(err)
	}
}

type socket struct {
	*host
	conn  *stream.Conn
	other *socket
	batch net.Buffers
	first [4 << 10]byte
}

func (s *socket) Flush() { s.Go(s.write) }
func (s *socket) Close() { s.Fatal("the connection is closed") }

func (s *socket) write() {
	if !s.conn.Collect() {
		return
	}
	if s.host == s.a {
		s.batches++
	}
	for s.batch = s.conn.Encode(); len(s.batch) > 0; {
		s.other.conn.Receive(s.first[:s.readInto(s.first[:])], s.readInto)
	}
	s.conn.Written(0)
}

func (s *socket) readInto(to []byte) int {
	n, _ := s.batch.Read(to) // its only error is the end
	return n
}

// A waiter runs again only once it has been signalled, as a goroutine would.
type waiter struct {
	ready   chan struct{}
	waiting bool
}

func (w *waiter) runs() bool {
	if w.waiting && len(w.ready) > 0 {
		<-w.ready
		w.waiting = false
	}
	return !w.waiting
}

func (b *bench) waits(w *waiter, err error) bool {
	w.waiting = errors.Is(err, fault.ErrWouldBlock)
	if !w.waiting {
		b.must(err)
	}
	return w.waiting
}

type producer struct {
	waiter
	out   *send.Output
	table framing.Table
	next  int // channel
}

// produce writes until the output is full, as transport.Output.Write does.
func (b *bench) produce(p *producer) {
	for p.runs() {
		if p.table.Append(p.next, b.record) {
			b.now += recordTime
			if p.table.Eager.Load() {
				b.must(p.out.Flush(p.next))
			}
			p.next = int(b.keys.Uint64() >> 32 * uint64(len(b.consumers)) >> 32)
			continue
		}
		_, err := p.out.Prepare(p.next, len(b.record))
		b.waits(&p.waiter, err)
		b.runTasks()
	}
}

type consumer struct {
	waiter
	in       *recv.Input
	delivery recv.Delivery
}

// consume takes all that has arrived. Stepping through the records is not the core's work.
func (b *bench) consume(c *consumer) {
	for c.runs() && !b.waits(&c.waiter, c.in.Take(&c.delivery)) {
		b.read += c.delivery.Records
		b.now += time.Duration(c.delivery.Records) * recordTime
	}
}

func (b *bench) runTasks() {
	for _, h := range [...]*host{b.a, b.b} {
		if h.timerAt != 0 && h.timerAt <= b.now {
			h.timerAt = 0
			h.node.Clock.Tick()
		}
	}
	for i := 0; i < len(b.tasks); i++ { //nolint:intrange // tasks add more
		b.tasks[i]()
	}
	b.tasks = b.tasks[:0]
}

// run goes on until so many more records have been read.
func (b *bench) run(records int) {
	for until, progressAt := b.read+records, b.now; b.read < until; {
		before := b.read
		for _, p := range b.producers {
			b.produce(p)
		}
		for _, c := range b.consumers {
			b.consume(c)
			b.runTasks()
		}
		if b.read > before {
			progressAt = b.now
		} else if b.now-progressAt > time.Second {
			b.Fatalf("the exchange is stuck after %d records", b.read)
		}
		b.now += 10 * time.Microsecond
	}
}

func newBench(tb testing.TB, width, size int) *bench {
	b := &bench{TB: tb, now: 1, record: make([]byte, size)}
	b.a, b.b = b.newHost("a"), b.newHost("b")
	var to []fault.Endpoint
	var err error
	for i := range width {
		c := &consumer{waiter: waiter{ready: make(chan struct{}, 1)}}
		c.in, err = b.b.node.OpenInput(recv.Config{Exchange: "x", Subtask: i, Producers: width, Ready: c.ready}, b.b.pool)
		b.must(err)
		b.consumers, to = append(b.consumers, c), append(to, fault.Endpoint{Node: "b", Subtask: i})
	}
	for i := range width {
		p := &producer{waiter: waiter{ready: make(chan struct{}, 1)}}
		p.out, err = b.a.node.OpenOutput(send.Config{Exchange: "x", Subtask: i, Ready: p.ready, Table: &p.table}, to, b.a.pool)
		b.must(err)
		b.producers = append(b.producers, p)
	}
	return b
}

// BenchmarkCore measures both ends of the core together, for a record and for a batch. That includes the
// checksums and two copies, into the chunk and into the slab.
func BenchmarkCore(b *testing.B) {
	for _, c := range []struct{ width, size int }{{1, 100}, {1, 1 << 10}, {256, 100}} {
		var core *bench
		b.Run(fmt.Sprintf("%dx%d/%dB", c.width, c.width, c.size), func(b *testing.B) {
			if core == nil {
				core = newBench(b, c.width, c.size)
				core.run(1 << 20) // until the windows have grown
			}
			core.TB, core.read, core.batches = b, 0, 0
			b.ReportAllocs()
			b.ResetTimer()
			core.run(b.N)
			spent, batches := float64(b.Elapsed()), float64(max(core.batches, 1))
			b.ReportMetric(spent/float64(core.read), "ns/op")
			b.ReportMetric(spent/batches, "ns/batch")
			b.ReportMetric(float64(core.read)/batches, "records/batch")
		})
	}
}

// The bench's clock makes this exact, and so a test can hold it.
func TestBusyProducersShareEachWrite(t *testing.T) {
	for width, least := range map[int]int{1: 64 << 10, 32: 64 << 10} {
		b := newBench(t, width, 1000)
		b.run(10_000)
		b.read, b.batches = 0, 0
		b.run(10_000)
		if got := b.read * len(b.record) / b.batches; got < least {
			t.Errorf("at %d x %d a write has %d bytes", width, width, got)
		}
	}
}
