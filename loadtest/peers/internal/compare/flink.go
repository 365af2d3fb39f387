package compare

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/driver"
	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/flink"
	"github.com/shuffled/shuffled/router"
)

// Flink runs as three peers. With one consumer it ignores the adaptive
// partitioner, so the first two differ only on the straggler.
const (
	Flink         = "flink"          // tuned for the workload, adaptive partitioner off
	FlinkAdaptive = "flink-adaptive" // tuned for the workload, adaptive partitioner on
	FlinkStock    = "flink-stock"    // network settings as shipped, adaptive partitioner on
)

const (
	// A job during which the JIT compiler worked for more than warmJIT of the
	// measured time is run again, up to maxAttempts in all.
	warmJIT     = 0.1
	maxAttempts = 6

	warmupJob = 2500 * time.Millisecond

	// flinkOutputMemory is one buffer for each of a keyed producer's consumers, in all.
	flinkOutputMemory = 4 << 20
)

// IsFlink reports whether a peer needs Java.
func IsFlink(peer string) bool { return strings.HasPrefix(peer, Flink) }

// flinkSettings are explained in the README.
func flinkSettings(w *scenario.Workload) map[string]string {
	const flushEvery, debloat = "execution.buffer-timeout.interval", "taskmanager.network.memory.buffer-debloat."
	s := map[string]string{
		"pipeline.object-reuse":                            "true",
		"taskmanager.network.adaptive-partitioner.enabled": strconv.FormatBool(w.Stack != Flink),
	}
	switch {
	case w.Storage == scenario.Keep:
		s["execution.runtime-mode"], s["pipeline.max-parallelism"] = "BATCH", strconv.Itoa(router.DefaultGroups)
		s["execution.sorted-inputs.enabled"], s["execution.batch-state-backend.enabled"] = "false", "false"
		s["taskmanager.network.compression.codec"], s["taskmanager.network.sort-shuffle.min-buffers"] = "NONE", "2048"
		s["taskmanager.memory.network.min"], s["taskmanager.memory.network.max"] = "256mb", "256mb"
	case w.Overtake:
		const checkpointing = "execution.checkpointing."
		s[checkpointing+"interval"], s[checkpointing+"unaligned.enabled"] = fmt.Sprint(w.Checkpoint.Milliseconds(), "ms"), "true"
		s[checkpointing+"data-inline-threshold"], s["web.checkpoints.history"] = "1mb", "10000"
		s[debloat+"enabled"], s[debloat+"target"] = "true", "100ms"
	case w.Stack == FlinkStock:
	case w.Route == scenario.Key:
		pairs, segment := w.Producers.Count()*w.Consumers.Count(), min(flinkOutputMemory/w.Consumers.Count(), 256<<10)
		// Each TaskManager's half of the pairs needs buffers at both ends.
		network := fmt.Sprint(max(pairs*segment*5/2, 64<<20), "b")
		s["taskmanager.memory.segment-size"], s["execution.buffer-timeout.enabled"] = fmt.Sprint(segment, "b"), "false"
		s["taskmanager.memory.network.min"], s["taskmanager.memory.network.max"] = network, network
		s["pipeline.max-parallelism"] = strconv.Itoa(router.DefaultGroups)
	case len(w.Pace) > 0:
		s[flushEvery], s[debloat+"enabled"], s[debloat+"target"] = "5ms", "true", "10ms"
	case w.Offered() > 0:
		s[flushEvery] = "0ms"
	default:
		s["taskmanager.memory.segment-size"] = "256kb"
	}
	return s
}

func flinkJob(w *scenario.Workload) flink.Job {
	job := flink.Job{
		Producers: w.Producers.Count(), Size: int(w.Size), Rate: w.Offered(), Costs: make([]time.Duration, w.Consumers.Count()),
		Warmup: w.Warmup, End: w.End(), Bin: measure.Bin, Settings: flinkSettings(w), Records: w.Records,
	}
	if w.Route == scenario.Key {
		job.Keys = w.Keys
	}
	for layer := 0; w.Reshuffles() && layer <= len(w.Stages); layer++ {
		job.Keys, job.Routes = w.Keys, append(job.Routes, w.RouteOf(layer))
	}
	for _, f := range w.Schedule(scenario.DoPace) {
		job.SlowAt, job.SlowCost = f.At, time.Duration(1e9 / *f.Rate)
	}
	for i := range job.Costs {
		if rate := w.Steps(i)[0].Rate; rate > 0 {
			job.Costs[i] = time.Duration(1e9 / rate)
		}
	}
	return job
}

// startFlink also has the JVM compile the path of a record. Keyed jobs get a JVM
// of their own, so that neither kind runs on code that was compiled for both.
func (b *Bench) startFlink(ctx context.Context, keyed bool) (err error) {
	if b.jvm != nil && b.keyed == keyed {
		return nil
	}
	b.Close()
	b.Progress("fetching, building and warming Flink")
	if b.jvm, err = flink.Start(ctx, keyed); err != nil {
		return err
	}
	b.keyed = keyed
	for _, job := range []struct {
		size  scenario.Size // of one channel's records
		width int           // of a keyed exchange
	}{{100, 2}, {16, 8}, {1024, 8}, {100, 2}} {
		w := scenario.Workload{Stack: Flink, Producers: scenario.Placement{"": 1}, Size: job.size, Duration: warmupJob}
		if keyed {
			w.Route, w.Keys, w.Size, w.Producers = scenario.Key, 100_000, 100, onTwoNodes(job.width)
		}
		w.Consumers, w.Active = w.Producers, w.Producers.Count()
		if _, err := b.jvm.Run(flinkJob(&w)); err != nil {
			b.Close()
			return err
		}
	}
	return nil
}

func (b *Bench) runFlink(w *scenario.Workload) (result.Run, error) {
	for attempt := 1; ; attempt++ {
		o, err := b.jvm.Run(flinkJob(w))
		if err != nil {
			b.Close() // the next workload gets a new one
			return result.Run{}, err
		}
		run := o.Measure(w)
		run.Metrics["remote"] = float64(o.RemoteBytes) / float64(o.RemoteBytes+o.LocalBytes)
		run.Metrics["jit"] = o.Compiling.Seconds() / w.Duration.Seconds()
		if elapsed := o.Elapsed.Seconds(); w.Records > 0 {
			run.Metrics["elapsed"], run.Metrics["rate"], run.Metrics["jit"] = elapsed, float64(o.Sent)/elapsed, o.Compiling.Seconds()/elapsed
		}
		driver.AddCheckpoints(run.Metrics, o.Checkpoints)
		if run.Metrics["jit"] <= warmJIT || attempt == maxAttempts {
			return run, nil
		}
		b.Progress("again, since the JVM was still compiling")
	}
}
