// Package foreign holds what the peers in other languages report, and makes of
// it the figures that package driver works out for the Go stacks. Running those
// peers is left to packages flink and timely.
package foreign

import (
	"errors"
	"fmt"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/driver"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
)

// A Delivery is what became of a run's records.
type Delivery struct {
	Sent     int64
	Received []Received // by consumer
}

// Received is what one consumer saw.
type Received struct {
	Count     int64
	Behind    int64 // records that came after a later one of their producer, or twice
	Timeline  measure.Timeline
	Latencies []time.Duration // of the stamped records that came after the warm-up
}

// Verify fails unless every record arrived once, and in order.
func (d Delivery) Verify() error {
	var got, behind int64
	for _, r := range d.Received {
		got, behind = got+r.Count, behind+r.Behind
	}
	switch {
	case d.Sent == 0:
		return errors.New("no record was sent")
	case got != d.Sent || behind > 0:
		return fmt.Errorf("%d records were sent and %d arrived, %d of them out of order", d.Sent, got, behind)
	}
	return nil
}

// Measure returns the figures of a run of w.
func (d Delivery) Measure(w *scenario.Workload) result.Run {
	var read measure.Timeline
	latencies := measure.NewLatencies()
	for _, r := range d.Received {
		read = read.Plus(r.Timeline)
		latencies.Add(r.Latencies...)
	}
	rate := read.Rate(w.Warmup, w.End())
	run := result.Run{Metrics: map[string]float64{"rate": rate, "bytes": rate * float64(w.Size)}}
	if rate > 0 {
		for _, r := range d.Received {
			run.Shares = append(run.Shares, r.Timeline.Rate(w.Warmup, w.End())/rate)
		}
	}
	driver.AddLatencies(&run, latencies)
	run.Timeline = driver.Timeline(read, w.End(), w.End())
	return run
}
