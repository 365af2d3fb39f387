package admin

import (
	"cmp"
	"context"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/reserve"
	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// The addresses are never dialled: the Net gives its nodes their own.
const twoNodes = `
nodes:
  a: {addr: "127.0.0.1:1"}
  b: {addr: "127.0.0.1:2"}
exchanges:
  users: {route: key, exec: [cat], workers: {a: 1, b: 1}}
  enrich: {exec: [cat], ack: line, workers: {a: 1}}
`

// A rig is monitored nodes, and "c" and "d" for a sender and an operator.
type rig struct {
	*testnet.Net
	t        *testing.T
	cfg      *config.Config
	monitors map[string]*Monitor
	operator *transport.Node
}

func newRig(t *testing.T, net *testnet.Net) *rig {
	path := filepath.Join(t.TempDir(), "c.yaml")
	testnet.Check(t, os.WriteFile(path, []byte(twoNodes), 0o600))
	cfg, err := config.Load(path)
	testnet.Check(t, err)
	return &rig{Net: net, t: t, cfg: cfg, monitors: map[string]*Monitor{}}
}

func (r *rig) start(name string, tune ...func(*transport.Config)) *Monitor {
	node := r.Node(name, tune...)
	kept, err := reserve.Keep(r.Ctx, node, ReserveBuffers(2, true))
	testnet.Check(r.t, err)
	r.t.Cleanup(kept.Close)
	m, err := Start(Options{Config: r.cfg, Node: node, Version: "v1.2.3", Reserve: kept})
	testnet.Check(r.t, err)
	r.t.Cleanup(m.Close)
	m.SetState(Ready)
	r.monitors[name] = m
	return m
}

// job starts a job whose one sender is "c".
func (r *rig) job(m *Monitor, exchange, name string) *Job {
	j := m.StartJob(r.cfg.Exchanges[exchange], name, 1, 1)
	j.Admit(0, "c", 0)
	return j
}

func (r *rig) survey() *Cluster {
	if r.operator == nil {
		r.operator = r.Node("d")
	}
	return Survey(r.Ctx, r.operator, r.cfg, 3*time.Second)
}

func (r *rig) onlyJob() JobStatus {
	r.t.Helper()
	c := r.survey()
	if len(c.Jobs) != 1 {
		r.t.Fatalf("want one job, got %+v", c)
	}
	return c.Jobs[0]
}

// A flow is a job of the exchange "users", with a worker on each node. Its
// functions run for each record, and may take time on the fake clock.
type flow struct {
	produce func(ctx context.Context)
	work    func(ctx context.Context, subtask int)
	key     string
}

func (r *rig) run(f flow) {
	ctx, cancel := context.WithCancel(r.Ctx)
	r.t.Cleanup(cancel)
	e := r.cfg.Exchanges["users"]
	var to []transport.Endpoint
	for subtask, name := range e.Subtasks() {
		m := r.monitors[name]
		if m == nil {
			m = r.start(name)
		}
		in, w := r.Input(m.node, transport.InputConfig{Subtask: subtask}), r.job(m, "users", "daily").Worker(subtask)
		w.Attach(in)
		to = append(to, transport.Endpoint{Node: name, Subtask: subtask})
		r.Go(func() error {
			for ctx.Err() == nil && in.Next() {
				w.Add(1)
				w.Wait()
				f.work(ctx, subtask)
				w.Resume()
			}
			return nil
		})
	}
	sender := r.Node("c")
	out := r.Output(sender, transport.OutputConfig{To: to})
	keys := NewKeySampler()
	end := Report(sender, Sender{Exchange: e, Job: "daily", Counts: func() Counts { return Counts{Read: out.Stats().Records} }, Keys: keys})
	r.t.Cleanup(func() { end(Counts{}, nil) })
	r.Go(func() error {
		for i := 0; ctx.Err() == nil && out.Write(i%len(to), make([]byte, 100)) == nil; i++ {
			keys.Add([]byte(cmp.Or(f.key, strconv.Itoa(i))), 0)
			f.produce(ctx)
		}
		return nil
	})
}

// pass lets time go by on the fake clock.
func pass(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}
