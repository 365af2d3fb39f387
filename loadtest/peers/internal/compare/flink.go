package compare

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/shuffled/shuffled/loadtest/internal/measure"
	"github.com/shuffled/shuffled/loadtest/internal/result"
	"github.com/shuffled/shuffled/loadtest/internal/scenario"
	"github.com/shuffled/shuffled/loadtest/peers/internal/flink"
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
	plotStep  = 50 * time.Millisecond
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
	case w.Stack == FlinkStock:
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
		Warmup: w.Warmup, End: w.End(), Bin: measure.Bin, Settings: flinkSettings(w),
	}
	for i := range job.Costs {
		if rate := w.Steps(i)[0].Rate; rate > 0 {
			job.Costs[i] = time.Duration(1e9 / rate)
		}
	}
	return job
}

// startFlink also has the JVM compile the path of a record, at every size.
func (b *Bench) startFlink(ctx context.Context) (err error) {
	if b.jvm != nil {
		return nil
	}
	b.Progress("fetching, building and warming Flink")
	if b.jvm, err = flink.Start(ctx); err != nil {
		return err
	}
	for _, size := range []scenario.Size{100, 16, 1024, 100} {
		one := scenario.Placement{"": 1}
		w := scenario.Workload{Stack: Flink, Producers: one, Consumers: one, Active: 1, Size: size, Duration: warmupJob}
		if _, err := b.jvm.Run(flinkJob(&w)); err != nil {
			b.Close()
			return err
		}
	}
	return nil
}

func (b *Bench) runFlink(job flink.Job) (result.Run, error) {
	for attempt := 1; ; attempt++ {
		o, err := b.jvm.Run(job)
		if err != nil {
			b.Close() // the next workload gets a new one
			return result.Run{}, err
		}
		run := measureFlink(job, o)
		if run.Metrics["jit"] <= warmJIT || attempt == maxAttempts {
			return run, nil
		}
		b.Progress("again, since the JVM was still compiling")
	}
}

// measureFlink works out the metrics as package driver does for the other stacks.
func measureFlink(job flink.Job, o *flink.Outcome) result.Run {
	var read measure.Timeline
	latencies := measure.NewLatencies()
	for _, r := range o.Received {
		read = read.Plus(r.Timeline)
		latencies.Add(r.Latencies...)
	}
	rate := read.Rate(job.Warmup, job.End)
	run := result.Run{Metrics: map[string]float64{
		"rate": rate, "bytes": rate * float64(job.Size),
		"remote": float64(o.RemoteBytes) / float64(o.RemoteBytes+o.LocalBytes),
		"jit":    o.Compiling.Seconds() / (job.End - job.Warmup).Seconds(),
	}}
	if rate > 0 {
		for _, r := range o.Received {
			run.Shares = append(run.Shares, r.Timeline.Rate(job.Warmup, job.End)/rate)
		}
	}
	if latencies.Count() > 0 {
		for _, p := range []float64{50, 75, 90, 98, 99, 99.9, 100} {
			seconds := latencies.Percentile(p).Seconds()
			run.Percentiles = append(run.Percentiles, result.Point{X: p, Y: seconds})
			if name := fmt.Sprint("p", p); scenario.Metrics[name] == result.Seconds {
				run.Metrics[name] = seconds
			}
		}
	}
	for at := time.Duration(0); at+plotStep <= job.End; at += plotStep {
		run.Timeline = append(run.Timeline, result.Point{X: at.Seconds(), Y: read.Rate(at, at+plotStep)})
	}
	return run
}
