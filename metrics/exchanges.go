package metrics

import (
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/shuffled/shuffled/transport"
)

var (
	recordsDesc = describe("exchange_records_total",
		"Records that outputs have written, had confirmed or rerouted, and that inputs have read.", "exchange", "step")
	spilledDesc  = describe("exchange_spilled_bytes_total", "Records that outputs have written to disk.", "exchange")
	blockedDesc  = describe("exchange_blocked_seconds_total", "Time that producers were held up, summed over them.", "exchange", "cause")
	idleDesc     = describe("exchange_idle_seconds_total", "Time that consumers had nothing to read, summed over them.", "exchange")
	aligningDesc = describe("exchange_aligning_seconds_total", "Time that inputs were aligning barriers, summed over them.", "exchange")

	subtasksDesc = describe("exchange_subtasks", "Outputs and inputs that are open.", "exchange", "end")
	backlogDesc  = describe("exchange_backlog_bytes", "Records that are written and not yet sent.", "exchange")
	attemptDesc  = describe("exchange_attempt", "The attempt of the subtask that opened last.", "exchange")
	timeDesc     = describe("exchange_event_time", "The least event time of the open inputs, in the engine's own unit.", "exchange")
)

type exchanges struct {
	node *transport.Node

	// A count can step back a little, as when a pause returns records to their queue. Prometheus would
	// take that for a restart, so each counter stays at its highest.
	mu      sync.Mutex
	highest map[series]float64
}

type series struct {
	desc   *prometheus.Desc
	labels [2]string
}

func (*exchanges) Describe(ch chan<- *prometheus.Desc) {
	for _, d := range []*prometheus.Desc{recordsDesc, spilledDesc, blockedDesc, idleDesc, aligningDesc, subtasksDesc, backlogDesc, attemptDesc, timeDesc} {
		ch <- d
	}
}

func (c *exchanges) Collect(ch chan<- prometheus.Metric) {
	for _, t := range c.node.Totals() {
		name := t.Exchange
		ch <- c.counter(recordsDesc, float64(t.Written), name, "written")
		ch <- c.counter(recordsDesc, float64(t.Confirmed), name, "confirmed")
		ch <- c.counter(recordsDesc, float64(t.Rerouted), name, "rerouted")
		ch <- c.counter(recordsDesc, float64(t.Read), name, "read")
		ch <- c.counter(spilledDesc, float64(t.Spilled), name)
		ch <- c.counter(blockedDesc, t.Blocked.Credit.Seconds(), name, "credit")
		ch <- c.counter(blockedDesc, t.Blocked.Watermark.Seconds(), name, "watermark")
		ch <- c.counter(blockedDesc, t.Blocked.Pool.Seconds(), name, "pool")
		ch <- c.counter(blockedDesc, t.Blocked.Alignment.Seconds(), name, "alignment")
		ch <- c.counter(idleDesc, t.Idle.Seconds(), name)
		ch <- c.counter(aligningDesc, t.Aligning.Seconds(), name)
		ch <- gauge(subtasksDesc, float64(t.Outputs), name, "output")
		ch <- gauge(subtasksDesc, float64(t.Inputs), name, "input")
		ch <- gauge(backlogDesc, float64(t.Backlog), name)
		ch <- gauge(attemptDesc, float64(t.Attempt), name)
		if t.EventTime != transport.NoTime {
			ch <- gauge(timeDesc, float64(t.EventTime), name)
		}
	}
}

func (c *exchanges) counter(d *prometheus.Desc, v float64, labels ...string) prometheus.Metric {
	s := series{desc: d}
	copy(s.labels[:], labels)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.highest[s] = max(c.highest[s], v)
	return prometheus.MustNewConstMetric(d, prometheus.CounterValue, c.highest[s], labels...)
}
