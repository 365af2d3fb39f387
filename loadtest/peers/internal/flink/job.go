package flink

import (
	"bytes"
	"fmt"
	"os"
	"time"

	"github.com/shuffled/shuffled/loadtest/peers/internal/foreign"
)

// A Job sends records from producers to consumers.
type Job struct {
	Producers int     `json:"producers"`
	Size      int     `json:"size"`
	Rate      float64 `json:"rate"` // of all producers; zero is as fast as they can
	// Keys, unless zero, sends the records by keyBy, and has two TaskManagers share
	// the subtasks. Otherwise they go by rebalance, and each subtask has its own.
	Keys int `json:"keys"`
	// Costs has the time that each consumer spends on a record. Every record is
	// timed only if the first is not zero, or Rate is set.
	Costs    []time.Duration   `json:"costs"`
	Warmup   time.Duration     `json:"warmup"`
	End      time.Duration     `json:"end"`
	Bin      time.Duration     `json:"bin"`      // the resolution of timelines
	Settings map[string]string `json:"settings"` // Flink's configuration
	// Records, unless zero, makes it a batch job of so many, whose consumers run afterwards.
	Records int64 `json:"records"`
	// Routes, if any, are those of several exchanges in a row, "load" or "key". Each stage between
	// them is as wide as the producers, and every subtask has its own TaskManager.
	Routes []string `json:"routes"`
	// From SlowAt on, each consumer spends SlowCost on a record, unless that is zero.
	SlowAt   time.Duration `json:"slowAt"`
	SlowCost time.Duration `json:"slowCost"`
}

// Outcome is what a job did.
type Outcome struct {
	foreign.Delivery
	// RemoteBytes and LocalBytes are Flink's count of what its consumers read,
	// and LoopbackBytes is the kernel's of what the loopback interface carried.
	RemoteBytes, LocalBytes, LoopbackBytes int64
	// Compiling is the time that the JIT compiler spent after the warm-up.
	Compiling time.Duration
	// Elapsed is the time from the first record until the last consumer had ended.
	Elapsed time.Duration
	// Checkpoints has Flink's own time for each, from its trigger to its last acknowledgement.
	Checkpoints []time.Duration
}

func (o *Outcome) verify(job Job) error {
	if err := o.Verify(); err != nil {
		return fmt.Errorf("flink: %w", err)
	}
	// Under keyBy, half of the records are for a consumer in their own TaskManager.
	payload := o.Sent * int64(job.Size)
	wantRemote, mayBeLocal := payload, int64(0)
	if job.Keys > 0 && job.Routes == nil {
		wantRemote, mayBeLocal = payload*45/100, o.RemoteBytes*55/45
	}
	if job.Records > 0 { // Flink places these consumers itself
		wantRemote, mayBeLocal = 0, o.LocalBytes
	}
	if o.LocalBytes > mayBeLocal || o.RemoteBytes < wantRemote || o.LoopbackBytes < o.RemoteBytes {
		return fmt.Errorf("flink: too few records cross TCP: of %d bytes, local channels carried %d, remote ones %d, and the loopback interface %d",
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
