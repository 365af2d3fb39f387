package metrics_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/metrics"
	"github.com/shuffled/shuffled/transport"
)

// scraper returns a function that gathers a node's series, each named as in "links up".
func scraper(t *testing.T, node *transport.Node) func() map[string]float64 {
	r := prometheus.NewPedanticRegistry()
	r.MustRegister(metrics.All(node))
	return func() map[string]float64 {
		t.Helper()
		synctest.Wait()
		families, err := r.Gather()
		testnet.Check(t, err)
		all := map[string]float64{}
		for _, f := range families {
			for _, m := range f.GetMetric() {
				name := strings.TrimPrefix(f.GetName(), "shuffled_")
				for _, l := range m.GetLabel() {
					name += " " + l.GetValue()
				}
				all[name] = m.GetCounter().GetValue() + m.GetGauge().GetValue()
			}
		}
		return all
	}
}

func expect(t *testing.T, got, want map[string]float64) {
	t.Helper()
	for name, v := range want {
		if have, ok := got[name]; !ok || have != v {
			t.Errorf("%s is %v (present: %v), want %v", name, have, ok, v)
		}
	}
}

func TestTotalsOutliveTheirSubtasks(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a, b := n.Pair()
		atA, atB := scraper(t, a), scraper(t, b)
		for attempt := uint64(1); attempt <= 2; attempt++ {
			out := n.Output(a, transport.OutputConfig{Attempt: attempt, To: testnet.To(b, 1)})
			in := n.Input(b, transport.InputConfig{Attempt: attempt, Events: true})
			testnet.Check(t, out.Emit(transport.All, transport.Event{Kind: transport.EventTime, Value: 42}))
			in.Next()
			expect(t, atB(), map[string]float64{"exchange_event_time x": 42, "exchange_attempt x": float64(attempt), "exchange_subtasks input x": 1})
			n.Transfer(out, in, testnet.Records("r", 10, 10))
		}
		expect(t, atA(), map[string]float64{"exchange_records_total x written": 20, "exchange_records_total x confirmed": 20, "links up": 1})
		expect(t, atB(), map[string]float64{"exchange_records_total x read": 20, "exchange_subtasks input x": 0, "pool_bytes": 64 << 20})
	})
}

func TestLabelsAreBounded(t *testing.T) {
	testnet.OnFakeClock(t, func(t *testing.T, n *testnet.Net) {
		a := n.Node("a")
		for i := range 300 {
			out, in := n.Channel(fmt.Sprint("q", i), a, a)
			n.Transfer(out, in, testnet.Records("r", 1, 10))
		}
		got := scraper(t, a)()
		expect(t, got, map[string]float64{`exchange_records_total q255 read`: 1, "exchange_records_total  read": 300 - 256})
		if _, ok := got[`exchange_records_total q256 read`]; ok {
			t.Error("a 257th exchange has a label")
		}
	})
}
