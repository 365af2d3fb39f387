package shuffledotel

import (
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"golang.org/x/net/dns/dnsmessage"

	"github.com/shuffled/shuffled/examples/otelcol/internal/dnstest"
	"github.com/shuffled/shuffled/router"
)

// A zone is a DNS server, and three loopback addresses that nothing else uses.
type zone struct {
	*dnstest.Server
	hosts []string
	port  int
}

func newZone(t *testing.T) *zone {
	z, prefix := new(zone), fmt.Sprintf("127.%d.%d.", 1+rand.N(250), rand.N(250))
	z.hosts = []string{prefix + "1", prefix + "2", prefix + "3"}
	free, err := net.Listen("tcp", z.hosts[0]+":0")
	if err != nil {
		t.Skip("this system has only one loopback address:", err)
	}
	z.port = free.Addr().(*net.TCPAddr).Port
	free.Close()
	z.Server, err = dnstest.Start()
	require.NoError(t, err)
	t.Cleanup(z.Close)
	return z
}

func (z *zone) at(host int) settings {
	endpoint := fmt.Sprintf("%s:%d", z.hosts[host], z.port)
	return settings{"name": endpoint, "endpoint": endpoint}
}

func (z *zone) lookups() settings {
	return settings{"dns": settings{"hostname": "tier.test.", "port": z.port, "server": z.Addr(), "interval": "10ms"}}
}

func TestTracesFollowDNS(t *testing.T) {
	const n = 300
	z := newZone(t)
	tier := []*backend{startBackend(t, nil, z.at(0)), startBackend(t, nil, z.at(1)), startBackend(t, nil, z.at(2))}
	spread := func(f *front) (got [3][]string) {
		require.NoError(t, f.export(t.Context(), n))
		for i, b := range tier {
			got[i] = b.take()
		}
		require.ElementsMatch(t, spanNames(n), slices.Concat(got[:]...))
		return got
	}
	early := startFront(t, z.lookups()) // before the name has any address
	z.Set(z.hosts[0], z.hosts[2])
	two := spread(early)

	z.Set(z.hosts[2], z.hosts[1], z.hosts[0])
	var three [3][]string
	for len(three[1]) == 0 {
		three = spread(early)
	}
	require.Equal(t, three, spread(startFront(t, z.lookups())), "exporters must agree, whatever they saw before")
	require.Subset(t, two[0], three[0], "only the newcomer's traces may move")
	require.Subset(t, two[2], three[2])

	z.Set()
	require.Equal(t, three, spread(early))

	// The spans of a collector that has gone wait until DNS says so.
	tier[1].stop()
	outcome := early.exportAside(t.Context(), n)
	await(t, "the others' spans", func() bool {
		return len(tier[0].peek())+len(tier[2].peek()) == n-len(three[1])
	})
	z.Set(z.hosts[0], z.hosts[2])
	require.NoError(t, <-outcome)
	require.ElementsMatch(t, two[0], tier[0].take())
	require.ElementsMatch(t, two[2], tier[2].take())
}

func TestLoadFollowsDNS(t *testing.T) {
	z := newZone(t)
	a, b := startBackend(t, nil, z.at(0)), startBackend(t, nil, z.at(1))
	z.Set(z.hosts[0])
	f := startFront(t, z.lookups(), settings{"route": routeByLoad})
	reach := func(want *backend) {
		for reached := false; !reached; {
			require.NoError(t, f.export(t.Context(), 5))
			reached = len(want.peek()) > 0
			require.ElementsMatch(t, spanNames(5), slices.Concat(a.take(), b.take()))
		}
	}
	reach(a)
	z.Set(z.hosts[1])
	reach(b)
	z.Set(z.hosts[0])
	reach(a)

	a.stop()
	outcome := f.exportAside(t.Context(), 5)
	z.Set(z.hosts[1])
	require.NoError(t, <-outcome)
	require.Len(t, b.take(), 5)
}

func TestTheOrderOfTheListMovesNoTrace(t *testing.T) {
	a, b, c := startBackend(t, nil, anyPort), startBackend(t, nil, anyPort, settings{"name": "b"}), startBackend(t, nil, anyPort, settings{"name": "c"})
	spread := func(order ...*backend) [][]string {
		require.NoError(t, startFront(t, listing(order...)).export(t.Context(), 100))
		return [][]string{a.take(), b.take(), c.take()}
	}
	require.Equal(t, spread(a, b, c), spread(c, a, b))
}

func TestIPv6CountsOnlyWhereThereIsNoIPv4(t *testing.T) {
	both := []string{"::1", "127.0.0.1"}
	for name, c := range map[string]struct {
		addrs   []string
		failing dnsmessage.Type
		want    string
	}{
		"both":       {both, 0, "127.0.0.1:1"},
		"IPv6 alone": {both[:1], 0, "[::1]:1"},
		"AAAA fails": {both, dnsmessage.TypeAAAA, "127.0.0.1:1"},
		"A fails":    {both, dnsmessage.TypeA, ""},
	} {
		t.Run(name, func(t *testing.T) {
			dns, err := dnstest.Start(c.addrs...)
			require.NoError(t, err)
			defer dns.Close()
			dns.Fail(c.failing)
			found, err := lookUp(t.Context(), &DNSConfig{Hostname: "tier.test.", Port: 1, Server: dns.Addr()})
			if c.want == "" {
				require.Error(t, err)
				return
			}
			require.NoError(t, err)
			require.Equal(t, []Collector{{Name: c.want, Endpoint: c.want}}, found)
		})
	}
}

func TestTablesByNameAreEvenAndNeverChange(t *testing.T) {
	table, err := tableByName([]string{"10.0.0.1:7400", "10.0.0.2:7400", "10.0.0.3:7400", "10.0.0.4:7400"})
	require.NoError(t, err)
	shares := make([]int, 4)
	for _, owner := range table.Owners() {
		shares[owner]++
	}
	// Exporters of different releases must agree.
	require.Equal(t, []int{1040, 1025, 1015, 1016}, shares)
}

func TestSplitKeepsAllButTheSpansOfOthers(t *testing.T) {
	traces := ptrace.NewTraces()
	for r := range 4 {
		resource := traces.ResourceSpans().AppendEmpty()
		resource.SetSchemaUrl(fmt.Sprint("resource", r))
		resource.Resource().Attributes().PutInt("resource", int64(r))
		for s := range r {
			scope := resource.ScopeSpans().AppendEmpty()
			scope.SetSchemaUrl(fmt.Sprint("scope", s))
			scope.Scope().SetName(fmt.Sprint(s))
			for i := range []int{2, 0, 3000}[s] {
				span := scope.Spans().AppendEmpty()
				span.SetTraceID(pcommon.TraceID{byte(i), 15: byte(i >> 8)}) // the first is empty
				span.SetFlags(1)
				span.SetEndTimestamp(pcommon.Timestamp(i))
				span.Links().AppendEmpty().SetTraceID(pcommon.TraceID{1})
			}
		}
	}
	table, err := router.NewTable(router.DefaultGroups, 5)
	require.NoError(t, err)
	encode := func(traces ptrace.Traces) []byte {
		body, err := new(ptrace.ProtoMarshaler).MarshalTraces(traces)
		require.NoError(t, err)
		return body
	}
	parts, err := new(splitter).split(encode(traces), table)
	require.NoError(t, err)
	for owner, part := range parts {
		want := ptrace.NewTraces()
		traces.CopyTo(want)
		want.ResourceSpans().RemoveIf(func(resource ptrace.ResourceSpans) bool {
			resource.ScopeSpans().RemoveIf(func(scope ptrace.ScopeSpans) bool {
				scope.Spans().RemoveIf(func(span ptrace.Span) bool {
					id := span.TraceID()
					group, err := router.XXHash().Group(id[:], router.DefaultGroups)
					require.NoError(t, err)
					return table.Owner(group) != owner
				})
				return scope.Spans().Len() == 0
			})
			return resource.ScopeSpans().Len() == 0
		})
		got, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(part.body)
		require.NoError(t, err)
		require.Equal(t, encode(want), encode(got))

		again, err := new(splitter).split(encode(got), table)
		require.NoError(t, err)
		require.Equal(t, part.body, again[owner].body, "a retry is known by its bytes")
	}
}
