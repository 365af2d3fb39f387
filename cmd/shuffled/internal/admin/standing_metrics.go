package admin

import (
	"strconv"

	"github.com/prometheus/client_golang/prometheus"
)

var (
	standingClientsDesc = describe("standing_clients", "Clients of a standing exchange that are connected to this node.", "exchange", "role")
	standingRecordsDesc = describe("standing_records_total",
		"Records that this node's clients have produced or acknowledged, and those of its producers that went out as repeats.", "exchange", "event")
	standingWaitingDesc  = describe("standing_waiting_records", "Records of this node's producers that no consumer has.", "exchange")
	standingKeptDesc     = describe("standing_kept_bytes", "Memory for the records of this node's producers that are not yet acknowledged.", "exchange")
	standingTimeoutsDesc = describe("standing_timeouts_total", "Consumers that were lost for holding a record too long.", "exchange")

	placeTakenDesc   = describe("place_taken", "1 if the place has a consumer.", "exchange", "subtask")
	placeRecordsDesc = describe("place_records_total", "Records acknowledged at the place.", "exchange", "subtask")
	placeBusyDesc    = describe("place_busy_ratio", "The share of the last seconds in which its consumer held records.", "exchange", "subtask")
	placeHeldDesc    = describe("place_held_seconds", "How long its consumer has held its oldest record.", "exchange", "subtask")
)

// standingCollector describes nothing beforehand, since a reload may bring the first exchange.
type standingCollector struct{ *Monitor }

func (standingCollector) Describe(chan<- *prometheus.Desc) {}

func (c standingCollector) Collect(ch chan<- prometheus.Metric) {
	const gauge, counter = prometheus.GaugeValue, prometheus.CounterValue
	for _, x := range c.standing() {
		put := func(d *prometheus.Desc, kind prometheus.ValueType, v float64, labels ...string) {
			ch <- prometheus.MustNewConstMetric(d, kind, v, append([]string{x.Exchange}, labels...)...)
		}
		put(standingClientsDesc, gauge, float64(x.Producers), "producer")
		put(standingClientsDesc, gauge, float64(x.Consumers), "consumer")
		put(standingRecordsDesc, counter, float64(x.Produced), "produced")
		put(standingRecordsDesc, counter, float64(x.Acknowledged), "acknowledged")
		put(standingRecordsDesc, counter, float64(x.Redelivered), "redelivered")
		put(standingWaitingDesc, gauge, float64(x.Waiting))
		put(standingKeptDesc, gauge, float64(x.Kept))
		put(standingTimeoutsDesc, counter, float64(x.Timeouts))
		for _, p := range x.Places {
			if p.Node != c.node.Name() {
				continue
			}
			subtask, taken := strconv.Itoa(p.Subtask), 0.0
			if p.Client != "" {
				taken = 1
			}
			put(placeTakenDesc, gauge, taken, subtask)
			put(placeRecordsDesc, counter, float64(p.Records), subtask)
			put(placeBusyDesc, gauge, p.Busy, subtask)
			put(placeHeldDesc, gauge, p.HeldFor, subtask)
		}
	}
}
