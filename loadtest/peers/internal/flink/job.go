package flink

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
)

// A Job sends records from producers to consumers by rebalance.
type Job struct {
	Producers int     `json:"producers"`
	Size      int     `json:"size"`
	Rate      float64 `json:"rate"` // of all producers; zero is as fast as they can
	// Costs has the time that each consumer spends on a record. Latencies are
	// taken only if the first is not zero, or Rate is set.
	Costs    []time.Duration   `json:"costs"`
	Warmup   time.Duration     `json:"warmup"`
	End      time.Duration     `json:"end"`
	Bin      time.Duration     `json:"bin"`      // the resolution of timelines
	Settings map[string]string `json:"settings"` // Flink's configuration
}

// Outcome is what a job did.
type Outcome struct {
	Sent     int64
	Received []Received // by consumer
	// RemoteBytes and LocalBytes are Flink's count of what its consumers read,
	// and LoopbackBytes is the kernel's of what the loopback interface carried.
	RemoteBytes, LocalBytes, LoopbackBytes int64
	// Compiling is the time that the JIT compiler spent after the warm-up.
	Compiling time.Duration
}

// Received is what one consumer saw.
type Received struct {
	Count     int64
	Behind    int64 // records that came after a later one of their producer, or twice
	Timeline  measure.Timeline
	Latencies []time.Duration // of the records that came between the warm-up and the end
}

func (o *Outcome) verify(job Job) error {
	var got, behind int64
	for _, r := range o.Received {
		got, behind = got+r.Count, behind+r.Behind
	}
	payload := o.Sent * int64(job.Size)
	switch {
	case o.Sent == 0:
		return errors.New("flink: no record was sent")
	case got != o.Sent || behind > 0:
		return fmt.Errorf("flink: %d records were sent and %d arrived, %d of them out of order", o.Sent, got, behind)
	case o.LocalBytes > 0 || o.RemoteBytes < payload || o.LoopbackBytes < o.RemoteBytes:
		return fmt.Errorf("flink: records did not all cross TCP: of %d bytes, local channels carried %d, remote ones %d, and the loopback interface %d",
			payload, o.LocalBytes, o.RemoteBytes, o.LoopbackBytes)
	}
	return nil
}

// loopbackBytes returns what the loopback interface has received so far.
func loopbackBytes() (n int64, err error) {
	table, err := os.ReadFile("/proc/net/dev")
	if err == nil {
		_, row, _ := bytes.Cut(table, []byte(" lo:"))
		_, err = fmt.Sscan(string(row), &n)
	}
	if err != nil {
		return 0, fmt.Errorf("flink: proving that records cross TCP needs Linux's count of loopback bytes: %w", err)
	}
	return n, nil
}
