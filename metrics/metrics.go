// Package metrics shows a node's figures to Prometheus:
//
//	prometheus.MustRegister(metrics.All(node))
//
// It stands apart from package transport so that other programs do not link Prometheus. For
// several nodes in one process, tell them apart with [prometheus.WrapRegistererWith].
package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/shuffled/shuffled/transport"
)

// All returns a collector of what [Node] has, and of the figures of each exchange. Their one
// open-ended label is the exchange's name, which [transport.Node.Totals] bounds.
func All(node *transport.Node) prometheus.Collector {
	return collectors{Node(node), &exchanges{node: node, highest: map[series]float64{}}}
}

// Node returns a collector of the figures of the node as a whole, for a program that counts its
// exchanges in its own way.
func Node(node *transport.Node) prometheus.Collector { return whole{node} }

type collectors []prometheus.Collector

func (all collectors) Describe(ch chan<- *prometheus.Desc) {
	for _, c := range all {
		c.Describe(ch)
	}
}

func (all collectors) Collect(ch chan<- prometheus.Metric) {
	for _, c := range all {
		c.Collect(ch)
	}
}

func describe(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc("shuffled_"+name, help, labels, nil)
}

func gauge(d *prometheus.Desc, v float64, labels ...string) prometheus.Metric {
	return prometheus.MustNewConstMetric(d, prometheus.GaugeValue, v, labels...)
}

var (
	poolDesc       = describe("pool_bytes", "The size of the buffer pool.")
	poolUsedDesc   = describe("pool_used_bytes", "Buffers that hold records.")
	guaranteedDesc = describe("pool_guaranteed_bytes", "Buffers set aside as the minimums of running subtasks.")
	largeDesc      = describe("large_record_bytes", "Records larger than a buffer, which lie outside the pool.")
	diskDesc       = describe("disk_bytes", "What the node's outputs have on disk, spilled and kept.")
	unsentDesc     = describe("unsent_bytes", "Bytes on all links that the kernel has yet to take.")
	linksDesc      = describe("links", "Links to other nodes, by whether they are up or down.", "state")
)

type whole struct{ node *transport.Node }

func (c whole) Describe(ch chan<- *prometheus.Desc) { prometheus.DescribeByCollect(c, ch) }

func (c whole) Collect(ch chan<- prometheus.Metric) {
	s := c.node.Summary()
	var up, unsent int
	for _, p := range s.Peers {
		unsent += p.Unsent
		if p.Connected {
			up++
		}
	}
	size := float64(s.Pool.Size)
	ch <- gauge(poolDesc, float64(s.Pool.Total)*size)
	ch <- gauge(poolUsedDesc, float64(s.Pool.InUse)*size)
	ch <- gauge(guaranteedDesc, float64(s.Pool.Guaranteed)*size)
	ch <- gauge(largeDesc, float64(s.LargeBytes))
	ch <- gauge(diskDesc, float64(s.OnDisk))
	ch <- gauge(unsentDesc, float64(unsent))
	ch <- gauge(linksDesc, float64(up), "up")
	ch <- gauge(linksDesc, float64(len(s.Peers)-up), "down")
}
