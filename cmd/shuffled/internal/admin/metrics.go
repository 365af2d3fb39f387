package admin

import (
	"maps"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"

	"github.com/shuffled/shuffled/internal/certs"
	"github.com/shuffled/shuffled/metrics"
	"github.com/shuffled/shuffled/transport"
)

// totals are the counters of one exchange. A job's own move here when it ends,
// under the lock that a scrape takes, so that their sum never falls.
type totals struct {
	succeeded, failed uint64
	records, restarts uint64
	worker            time.Duration
	output            transport.Blocked
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("shuffled_"+name, help, labels, nil)
}

// Every label's values come from the config. Jobs, keys and senders have names
// without number, and are left to status.
var (
	buildDesc = describe("build_info", "Always 1, with the release as a label.", "version")
	readyDesc = describe("ready", "1 if the node takes new jobs, and 0 while it starts or drains or its certificate has expired.")

	expiryDesc  = describe("certificate_expiry_timestamp_seconds", "When the node's certificate, or its CA if that is sooner, expires.")
	reloadsDesc = describe("reloads_total", "Times that the config was read again.", "outcome")
	droppedDesc = describe("log_dropped_lines_total", "Lines of the log that were lost because nothing read them.")

	runningDesc  = describe("running_jobs", "Jobs that are running.", "exchange")
	endedDesc    = describe("jobs_total", "Jobs that have ended.", "exchange", "outcome")
	workersDesc  = describe("workers", "Workers that are running.", "exchange")
	recordsDesc  = describe("records_total", "Records given to workers, each counted once: under ack, when it is answered or rejected.", "exchange")
	restartsDesc = describe("worker_restarts_total", "Workers started again after a crash.", "exchange")
	stuckDesc    = describe("worker_stuck_seconds", "The longest that a running worker has now had work and made no progress.", "exchange")
	queuedDesc   = describe("queued_bytes", "Records that have arrived and wait for their workers.", "exchange")
	creditDesc   = describe("credit_bytes", "Room that workers have announced and senders have not used.", "exchange")
	spilledDesc  = describe("spilled_bytes", "What the senders of running jobs have on disk, for the workers of any node.", "exchange")
	blockedDesc  = describe("blocked_seconds_total",
		"Time held up, summed over workers: waiting for a worker, or its output waiting for credit, the watermark or the pool.", "exchange", "cause")

	clientsDesc = describe("clients", "Senders and operators that are connected.")
)

func (m *Monitor) registry() *prometheus.Registry {
	r := prometheus.NewRegistry()
	r.MustRegister(collector{m}, standingCollector{m}, metrics.Node(m.node))
	r.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return r
}

type collector struct{ *Monitor }

func (c collector) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c collector) Collect(ch chan<- prometheus.Metric) {
	gauge := func(d *prometheus.Desc, v float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
	}
	counter := func(d *prometheus.Desc, v float64, labels ...string) {
		ch <- prometheus.MustNewConstMetric(d, prometheus.CounterValue, v, labels...)
	}
	gauge(buildDesc, 1, Printable(c.version))
	if c.currentState() == Ready {
		gauge(readyDesc, 1)
	} else {
		gauge(readyDesc, 0)
	}

	if expires := c.identity.Expires(); !expires.IsZero() {
		gauge(expiryDesc, float64(expires.Unix()))
	}
	counter(reloadsDesc, float64(c.reloads.Load()), "succeeded")
	counter(reloadsDesc, float64(c.failedReloads.Load()), "failed")
	if c.droppedLines != nil {
		counter(droppedDesc, float64(c.droppedLines()))
	}

	counts, levels := c.byExchange()
	for name, l := range levels {
		t := counts[name]
		gauge(runningDesc, float64(l.jobs), name)
		gauge(workersDesc, float64(l.workers), name)
		gauge(stuckDesc, l.stuck, name)
		gauge(queuedDesc, float64(l.queued), name)
		gauge(creditDesc, float64(l.credit), name)
		gauge(spilledDesc, float64(l.spilled), name)
		counter(endedDesc, float64(t.succeeded), name, "succeeded")
		counter(endedDesc, float64(t.failed), name, "failed")
		counter(recordsDesc, float64(t.records), name)
		counter(restartsDesc, float64(t.restarts), name)
		counter(blockedDesc, t.worker.Seconds(), name, "worker")
		counter(blockedDesc, t.output.Credit.Seconds(), name, "credit")
		counter(blockedDesc, t.output.Watermark.Seconds(), name, "watermark")
		counter(blockedDesc, t.output.Pool.Seconds(), name, "pool")
	}

	var clients int
	for _, p := range c.node.Summary().Peers {
		if p.Connected && strings.HasSuffix(p.Name, certs.ClientSuffix) {
			clients++
		}
	}
	gauge(clientsDesc, float64(clients))
}

// levels are the gauges of one exchange.
type levels struct {
	jobs, workers  int
	queued, credit uint64
	spilled        uint64
	stuck          float64
}

// byExchange has levels for the config's exchanges, and for any that a reload has
// taken from under a running job.
func (m *Monitor) byExchange() (map[string]totals, map[string]levels) {
	m.mu.Lock()
	defer m.mu.Unlock()
	counts, now := maps.Clone(m.ended), map[string]levels{}
	for name := range m.cfg.Load().Exchanges {
		now[name] = levels{}
	}
	for _, j := range m.jobs {
		name := j.exchange
		t, l := counts[name], now[name]
		j.addTo(&t)
		l.jobs++
		for _, h := range j.senders {
			if !h.gone {
				l.spilled += h.OnDisk
			}
		}
		for _, w := range j.workers {
			s := w.status("")
			l.workers++
			l.queued += s.Queued
			l.credit += s.Credit
			l.stuck = max(l.stuck, s.Stuck)
		}
		counts[name], now[name] = t, l
	}
	return counts, now
}
