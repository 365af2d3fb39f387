package admin

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil"

	"github.com/shuffled/shuffled/internal/testkit/testnet"
	"github.com/shuffled/shuffled/transport"
)

// scrape returns each series of shuffled's own, as name/label value/...
func scrape(t *testing.T, m *Monitor) map[string]float64 {
	families, err := m.registry().Gather()
	testnet.Check(t, err)
	series := map[string]float64{}
	for _, f := range families {
		if name, ours := strings.CutPrefix(f.GetName(), "shuffled_"); ours {
			for _, s := range f.GetMetric() {
				id := []string{name}
				for _, label := range s.GetLabel() {
					id = append(id, label.GetValue())
				}
				series[strings.Join(id, "/")] = s.GetCounter().GetValue() + s.GetGauge().GetValue()
			}
		}
	}
	return series
}

func TestCountersOutliveJobsAndAddNoSeries(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		idle := scrape(t, m)
		want := func(values map[string]float64) {
			t.Helper()
			got := scrape(t, m)
			for name, value := range values {
				if v, found := got[name]; !found || v != value {
					t.Errorf("%s is %v, want %v", name, v, value)
				}
			}
			if len(got) != len(idle) {
				t.Errorf("%d series have become %d", len(idle), len(got))
			}
		}
		for i, outcome := range []error{nil, errors.New("failed"), nil} {
			j := r.job(m, "users", fmt.Sprint("job-", i))
			w := j.Worker(0)
			w.Add(5)
			w.Restarted()
			w.Wait()
			w.Wait()
			pass(r.Ctx, 2*time.Second)
			n := float64(i + 1)
			counts := map[string]float64{"blocked_seconds_total/worker/users": 2 * n, "records_total/users": 5 * n, "worker_restarts_total/users": n}
			want(counts)
			want(map[string]float64{"running_jobs/users": 1, "workers/users": 1, "worker_stuck_seconds/users": 2})
			j.End(outcome)
			j.End(outcome)
			pass(r.Ctx, time.Second)
			want(counts)
		}
		want(map[string]float64{"running_jobs/users": 0, "jobs_total/users/succeeded": 2, "jobs_total/users/failed": 1, "records_total/enrich": 0})
		if problems, err := testutil.CollectAndLint(collector{m}); err != nil || len(problems) > 0 {
			t.Errorf("the metrics break conventions: %v, %v", problems, err)
		}
	})
}

func TestHeldOutputStaysCountedOnceItIsClosed(t *testing.T) {
	onRig(t, func(t *testing.T, r *rig) {
		m := r.start("a")
		w := r.job(m, "users", "daily").Worker(0)
		ctx, cancel := context.WithTimeout(r.Ctx, 4*time.Second)
		defer cancel()
		r.Input(m.node, transport.InputConfig{})
		out, err := m.node.OpenOutput(ctx, transport.OutputConfig{Exchange: "x", To: testnet.To(m.node, 1)})
		testnet.Check(t, err)
		defer out.Close()
		w.Attach(nil, out)
		for err == nil {
			err = out.Write(0, make([]byte, 1000))
		}
		if held := w.status("a").Held; held < 0.9 {
			t.Errorf("the output was held for a share of %v", held)
		}
		out.Close()
		if got := scrape(t, m)["blocked_seconds_total/credit/users"]; got < 3.9 || got > 4 {
			t.Errorf("got %v seconds, want 4", got)
		}
	})
}
