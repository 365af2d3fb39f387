package gateway

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	api "github.com/shuffled/shuffled/api/shuffled/v1"
	"github.com/shuffled/shuffled/cmd/shuffled/internal/config"
	"github.com/shuffled/shuffled/transport"
	"github.com/shuffled/shuffled/transport/transporttest"
)

// A rig is nodes a, b and c with their gateways, and one exchange called x.
type rig struct {
	*transporttest.Cluster
	t        *testing.T
	ctx      context.Context // ends if the test hangs
	cfg      *config.Config
	gateways map[string]*Gateway
}

func loadConfig(t *testing.T, settings string, nodes ...string) *config.Config {
	text := "nodes:\n"
	for i, name := range nodes {
		text += fmt.Sprintf("  %s: {addr: '127.0.0.1:%d', api: '127.0.0.1:%d'}\n", name, 1+i, 11+i)
	}
	path := filepath.Join(t.TempDir(), "config.yaml")
	must(t, os.WriteFile(path, []byte(text+"exchanges:\n  x: {standing: true, "+settings+"}\n"), 0o600))
	cfg, err := config.Load(path)
	must(t, err)
	for _, n := range cfg.Nodes {
		n.API = "127.0.0.1:0"
	}
	return cfg
}

// newRig starts the gateways of a and b.
func newRig(t *testing.T, settings string) *rig {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	r := &rig{t: t, ctx: ctx, cfg: loadConfig(t, settings, "a", "b"), gateways: map[string]*Gateway{}}
	r.Cluster = transporttest.NewCluster(t, transport.Config{MaxRecord: MaxRecord + 1<<10}, "a", "b", "c")
	r.start("a")
	r.start("b")
	return r
}

func (r *rig) start(node string) {
	g, err := Start(Options{Config: r.cfg, Node: r.Node(node), Logger: slog.New(slog.DiscardHandler)})
	must(r.t, err)
	r.t.Cleanup(g.Close)
	r.gateways[node] = g
}

func (r *rig) crash(node string) {
	r.Kill(node)
	r.gateways[node].Close()
}

func (r *rig) dial(node string) *grpc.ClientConn {
	conn, err := grpc.NewClient(r.gateways[node].Addr(), grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(MaxMessage)), grpc.WithStaticStreamWindowSize(64<<10))
	must(r.t, err)
	r.t.Cleanup(func() { conn.Close() })
	return conn
}

// await waits until a node's exchange is as wanted.
func (r *rig) await(node string, wanted func(x *exchange) bool) {
	r.t.Helper()
	for {
		x := (*r.gateways[node].exchanges.Load())["x"]
		x.mu.Lock()
		reached := wanted(x)
		x.mu.Unlock()
		if reached {
			return
		}
		must(r.t, r.ctx.Err())
		time.Sleep(time.Millisecond)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

type testProducer struct {
	api.Exchange_ProduceClient
	t     *testing.T
	kill  context.CancelFunc
	acked []uint64
}

func (r *rig) producer(node string) *testProducer {
	ctx, kill := context.WithCancel(r.ctx)
	stream, err := api.NewExchangeClient(r.dial(node)).Produce(ctx)
	must(r.t, err)
	must(r.t, stream.Send(&api.ProduceRequest{Exchange: "x"}))
	_, err = stream.Recv()
	must(r.t, err)
	return &testProducer{Exchange_ProduceClient: stream, t: r.t, kill: kill}
}

// send sends words such as "value" and "key=value".
func (p *testProducer) send(words string) {
	request := new(api.ProduceRequest)
	for word := range strings.FieldsSeq(words) {
		record := &api.Record{Value: []byte(word)}
		if key, value, found := strings.Cut(word, "="); found {
			record.Key, record.Value = []byte(key), []byte(value)
		}
		request.Records = append(request.Records, record)
	}
	must(p.t, p.Send(request))
}

// expectAcks reads until as many records are acknowledged in all, and checks which.
func (p *testProducer) expectAcks(want ...uint64) {
	p.t.Helper()
	for len(p.acked) < len(want) {
		response, err := p.Recv()
		must(p.t, err)
		for _, r := range response.Acknowledged {
			for n := r.First; n < r.End; n++ {
				p.acked = append(p.acked, n)
			}
		}
	}
	if slices.Sort(p.acked); !slices.Equal(p.acked, want) {
		p.t.Fatalf("acknowledged %v, want %v", p.acked, want)
	}
}

type testConsumer struct {
	api.Exchange_ConsumeClient
	t        *testing.T
	kill     context.CancelFunc
	place    *api.Place
	received uint64
}

func (r *rig) open(node string, first *api.ConsumeRequest) *testConsumer {
	ctx, kill := context.WithCancel(r.ctx)
	stream, err := api.NewExchangeClient(r.dial(node)).Consume(ctx)
	must(r.t, err)
	must(r.t, stream.Send(first))
	return &testConsumer{Exchange_ConsumeClient: stream, t: r.t, kill: kill}
}

func (r *rig) consumer(node string) *testConsumer {
	r.t.Helper()
	c := r.open(node, &api.ConsumeRequest{Exchange: "x"})
	response, err := c.Recv()
	must(r.t, err)
	c.place = response.Place
	return c
}

func (c *testConsumer) ask(n int) {
	must(c.t, c.Send(&api.ConsumeRequest{Limit: c.received + uint64(n)}))
}

func (c *testConsumer) ack(first, end uint64) {
	must(c.t, c.Send(&api.ConsumeRequest{Acknowledged: []*api.Range{{First: first, End: end}}}))
}

// read asks for n records, and returns their values. A repeat ends in a star.
func (c *testConsumer) read(n int) (values []string) {
	c.t.Helper()
	c.ask(n)
	for len(values) < n {
		response, err := c.Recv()
		must(c.t, err)
		for _, r := range response.Records {
			values = append(values, string(r.Value)+map[bool]string{true: "*"}[r.Redelivered])
		}
	}
	c.received += uint64(len(values))
	return values
}

func (c *testConsumer) expect(words string) {
	c.t.Helper()
	want := strings.Fields(words)
	if got := c.read(len(want)); !slices.Equal(got, want) {
		c.t.Fatalf("got %v, want %v", got, want)
	}
}

// expectEnd reads a stream to its end, and checks how that came.
func expectEnd[Response any](t *testing.T, stream interface{ Recv() (*Response, error) }, code codes.Code, words string) {
	t.Helper()
	for {
		_, err := stream.Recv()
		if err == nil {
			continue
		}
		if code == codes.OK && errors.Is(err, io.EOF) {
			return
		}
		if status.Code(err) != code || !strings.Contains(err.Error(), words) {
			t.Fatalf("the stream ended with %v, want %v and %q", err, code, words)
		}
		return
	}
}
